"""From a run of the `english` corpus to the model in the package: an adapter on a pinned base."""

import csv
from pathlib import Path

from raytst.corpus.pairs import UNNAMED
from raytst.english import SOURCES, located, read_rows
from raytst.errors import UserError
from raytst.migrations import COVERAGE
from raytst.model_folder import read_card, write_model
from raytst.networks.hub import REVISIONS
from raytst.networks.lora import ADAPTER
from raytst.runs.reinforcing import Source
from raytst.storage import Location
from raytst.tables.lines import TextFile


def reinforcing_sources(paradetox: Location | None = None) -> list[Source]:
    """The package's sources without rewrites, and the toxic side of a ParaDetox table."""
    rows = (row for file in sorted(SOURCES.glob("*.tsv")) for row in read_rows(file))
    sources = [Source(row["source"], to) for row in rows for to in row["to"].split(",")]
    if paradetox:
        toxic = dict.fromkeys(row["toxic"] for row in csv.DictReader(TextFile(paradetox)))
        sources += [Source(text, to) for text in toxic for to in ("civil", "polite")]
    return sources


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


def ship_adapter(folder: Location, package: Location) -> None:
    """Replace the shipped model's adapter by the one in `folder`, which went on from it."""
    card, coverage = read_card(package)[1], (package / COVERAGE).read_bytes()

    def write(draft: Path) -> None:
        (folder / ADAPTER).copy_to(Location.of(draft / ADAPTER))
        (draft / COVERAGE).write_bytes(coverage)

    package.remove()
    write_model(card.model_copy(update={"dev": {}}), write, package)
