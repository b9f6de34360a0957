"""Where a run's judge comes from: the model that it goes on from, or else the package."""

from collections.abc import Sequence

from raytst.corpus.corpus import Corpus
from raytst.errors import UserError
from raytst.model_folder import is_model, judge_folder, read_card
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
    bases = (Location.of(base) for plan in plans if (base := getattr(plan.settings, "base", "")))
    try:
        own = (judge_folder(*read_card(base)) for base in bases if is_model(base))
        return next(filter(None, own), None) or shipped_judge()
    except UserError as error:
        raise UserError(f"quality is unavailable: {error}") from error
