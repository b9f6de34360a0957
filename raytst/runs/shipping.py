"""From a run of the `english` corpus to the model in the package: an adapter on a pinned base."""

from collections import defaultdict
from pathlib import Path

from raytst.corpus.pairs import UNNAMED
from raytst.english import located
from raytst.errors import UserError
from raytst.migrations import COVERAGE
from raytst.model_folder import read_card, write_model
from raytst.networks.hub import REVISIONS
from raytst.networks.lora import ADAPTER
from raytst.quality.ratings import Rating, ratings
from raytst.storage import Location
from raytst.tables.writing import text_sink, write_delimited

# The writers, in the ratings, that stand for `english`. A further round on `unseen` lost meaning.
_OWN = ("english", "undone")
_HELD_OUT = {0: "dev", 1: "test"}  # of each 200 preferences


def write_preferences(file: Location) -> None:
    """For CPO: where `english` wrote both usable and unusable rewrites, the first of each."""
    rated: dict[tuple[str, str | None], dict[bool, Rating]] = defaultdict(dict)
    for rating in ratings():
        if rating.writer in _OWN:
            rated[rating.case.source, rating.case.to].setdefault(rating.usable, rating)
    both = (own for own in rated.values() if len(own) == 2)
    rows = [
        [*map(str, own[True].case), own[False].case.rewrite, _HELD_OUT.get(row % 200, "train")]
        for row, own in enumerate(both)
    ]
    with file.staged() as draft, text_sink(draft, packed=False) as sink:
        write_delimited(sink, [["source", "rewrite", "to", "rejected", "split"], *rows])


def ship_english(run: Location, package: Location) -> None:
    folder, card = read_card(run)
    if ADAPTER not in card.sha256:
        raise UserError(f"{run}: has no adapter. Train it with lora, on a base that is pinned.")

    def write(draft: Path) -> None:
        for name in (ADAPTER, COVERAGE):
            (folder / name).copy_to(Location.of(draft / name))

    styles = [style for style in card.styles if style != UNNAMED]
    base = card.settings["base"]
    while base not in REVISIONS:  # the run went on with an earlier model's adapter
        base = read_card(located(base))[1].settings["base"]
    package.remove()
    # Its other dev scores come from classifiers of the run, which say little of eight styles.
    dev = {name: card.dev[name] for name in ("self_bleu", "ref_bleu")}
    changes = {"dev": dev, "styles": styles, "targets": None, "shipped_judge": True}
    changes["settings"] = card.settings | {"base": base}
    write_model(card.model_copy(update=changes), write, package)
