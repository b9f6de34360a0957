"""Where a run's judge comes from: the model that it goes on from, or else the package."""

from collections.abc import Sequence

from raytst import english
from raytst.corpus.corpus import MIN_ROWS, Corpus
from raytst.errors import UserError, quoted
from raytst.model_folder import Card, is_model, judge_folder, read_card
from raytst.quality.language import corpus_language
from raytst.quality.shipped import shipped_judge
from raytst.runs.plan import Plan
from raytst.storage import Location


def starting_judge(corpus: Corpus, plans: Sequence[Plan] = ()) -> Location:
    """A base's judge brings what a team has calibrated. Raises if no judge can read the corpus."""
    if language := corpus_language(corpus):
        raise UserError(
            f"quality is unavailable: the judge knows only English, and {corpus.name} seems to be "
            f"in another language ({language!r})."
        )
    for card in (plan.base_card for plan in plans):
        if card and not card.has_quality and (unknown := _unknown_styles(card, corpus)):
            raise UserError(
                f"quality is unavailable: the base has no judge, and {corpus.name} cannot teach "
                f"one its styles {quoted(unknown)}. Train with --no-quality, and then add a judge "
                "from the base's own corpus: `raytst calibrate MODEL --corpus CORPUS --out NEW`."
            )
    bases = (Location.of(base) for plan in plans if (base := getattr(plan.settings, "base", "")))
    try:
        own = (judge_folder(*read_card(base)) for base in bases if is_model(base))
        return next(filter(None, own), None) or shipped_judge()
    except UserError as error:
        raise UserError(f"quality is unavailable: {error}") from error


def _unknown_styles(base: Card, corpus: Corpus) -> list[str]:
    """The styles that the new model inherits, and that a new judge would not know.

    A review sheet holds only corrections, which cannot show what a style is.
    """
    if not {*(corpus.targets or corpus.styles)} <= {*base.styles}:
        return []
    sizes = {} if corpus.unnamed_sources else corpus.summary.styles
    known = {*english.STYLES, *(style for style in sizes if sizes[style]["train"] >= MIN_ROWS)}
    return [style for style in base.targets or base.styles if style not in known]
