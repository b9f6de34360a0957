"""The method and the settings that a corpus implies. The user's own win over them."""

from collections.abc import Mapping
from typing import Any

from raytst import english
from raytst.corpus.corpus import Corpus
from raytst.corpus.lengths import implied_by
from raytst.methods import GENERATOR, METHODS, WORD_METHOD
from raytst.methods.generative.stages import Base
from raytst.methods.settings import Settings
from raytst.quality.language import corpus_language
from raytst.runs.plan import generator_card
from raytst.storage import Location

_SHIPPED = Location.of(english.MODEL)
_SMALL_TABLE = 5000  # pairs: with fewer, the fifth that is held out is learnt too in the end
# `raytst train english` rebuilds the shipped model with these.
_ENGLISH_RECIPE: dict[str, Any] = {
    "base": "facebook/bart-base",
    "lora": 48,
    "learning_rate": 2e-4,
    "epochs": 1.3,
    "dropout": 0,
    "batch_size": 48,
    "dev_rows": 100,
    "split_sentences": True,
    "max_tokens": 80,
}
_FROM_ENGLISH = {"lora": 16, "dev_rows": 100}
_FEW_PAIRS = 500
_NEW_VOICE = {"epochs": 5, "learning_rate": 2e-4, "batch_size": 8, "augmented": 0.6}
_TAUGHT_BY_ENGLISH = {"teacher_rows": 2000, "epochs": 1}
IMPLIED = {"base", "lora", "teacher", "teacher_rows", "back_translated", "augmented"}


def default_method(corpus: Corpus, preset: str | None, given: Mapping[str, Any]) -> str:
    """The generator, unless the text is not English, or the settings are those of SA-MLM."""
    own = METHODS[WORD_METHOD].settings_type.model_fields.keys()
    of_samlm = own - METHODS[GENERATOR].settings_type.model_fields.keys()
    is_samlm = preset == "paper" or given.keys() & of_samlm or corpus.name == "demo"
    return GENERATOR if corpus.paired or not (is_samlm or corpus_language(corpus)) else WORD_METHOD


def implied_settings(
    corpus: Corpus, method: str, given: Mapping[str, Any], learns_all: bool = False
) -> dict[str, Any]:
    """A sweep scores its winner on the test split, so it never `learns_all` of a small table."""
    implied = implied_by(corpus)
    if method != GENERATOR:
        return implied
    if corpus.name == english.NAME:
        return implied | _ENGLISH_RECIPE
    summary = corpus.summary
    pairs = sum(counts["train"] for counts in summary.pairs.values())
    if learns_all and corpus.paired and {*summary.made_splits} == {"dev", "test"}:
        implied["learn_all"] = pairs < _SMALL_TABLE
    wanted = {*(corpus.targets or corpus.styles)}
    if not corpus_language(corpus):
        name = english.NAME if english.located(english.NAME) == _SHIPPED else _SHIPPED.uri
        if Base(str(given.get("base", name))).is_english:
            implied |= _FROM_ENGLISH | {"base": name}
            if corpus.paired and pairs < _FEW_PAIRS and wanted.isdisjoint(english.STYLES):
                implied |= _NEW_VOICE
        if not corpus.paired and wanted <= {*english.STYLES} and given.get("teacher", name) == name:
            implied |= _TAUGHT_BY_ENGLISH | {"teacher": name}
    base, teacher = (generator_card({**implied, **given}.get(key)) for key in ("base", "teacher"))
    if base:
        implied.setdefault("lora", base.settings.get("lora"))  # it may be too large without
    if base and "max_tokens" in implied:  # it may have learnt longer texts than these
        implied["max_tokens"] = max(implied["max_tokens"], base.settings["max_tokens"])
        implied["split_sentences"] &= base.settings["split_sentences"]
    # A generator writes sound language, so back-translation would only add the corpus's noise.
    if teacher and wanted <= {*(teacher.targets or teacher.styles)}:
        implied["back_translated"] = 0
    return implied


def unshadowed(settings: Settings, out: Location) -> Settings:
    """Name the shipped model by its path, if the new run's folder is about to hide its name."""
    hides = f"{out.uri}/".startswith(f"{Location.of(english.NAME).uri}/")
    if not (hides and english.located(english.NAME) == _SHIPPED):
        return settings
    keys = [key for key in ("base", "teacher") if getattr(settings, key, None) == english.NAME]
    return settings.model_copy(update=dict.fromkeys(keys, _SHIPPED.uri))


def describe_choice(method: str, settings: Settings, corpus: Corpus) -> str:
    values = settings.model_dump()
    if method != GENERATOR:
        return f"Method: {method}"
    source = "the corpus's pairs" if corpus.paired else f"pairs by the teacher {values['teacher']}"
    return (
        f"Method: {method}, going on from {values['base']}, on {source}. "
        "For another, use --method or --set base=NAME."
    )
