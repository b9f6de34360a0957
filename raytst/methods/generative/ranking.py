"""From a beam's hypotheses to candidates that keep the protected spans, best first."""

import difflib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from raytst.methods.base import DEFAULT_STRENGTH, Candidate, Segment
from raytst.methods.generative.prompts import CONTEXT_MARK
from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.methods.generative.spans import Guarded
from raytst.text.edits import Edit, apply_edits
from raytst.text.tokens import words

_LEAST_SHARE = 0.25  # of a source's words; a shorter rewrite has lost some of the text
_COPIED_WORDS = 4  # in a row, by which a rewrite is known to have copied from its context


class Draft(NamedTuple):
    text: str
    edits: list[Edit]
    log_likelihood: float
    mended: bool  # a protected span had to be put back


def drafts(
    source: Guarded, written: Iterable[tuple[str, float]], context: str = ""
) -> Iterator[Draft]:
    """Those of the generator's texts that are whole, or can be made so."""
    seen, least = set(), max(1.0, _LEAST_SHARE * len(_words(source.text)))
    for text, log_likelihood in written:
        if context and CONTEXT_MARK not in source.text:
            text = text.rpartition(CONTEXT_MARK)[2].strip()
        half_a_character = "\ufffd" in text and "\ufffd" not in source.text
        if half_a_character or (context and _copies(context, text, source.text)):
            continue
        edits = source.edits(text)
        if mended := edits is None:
            edits = source.edits(whole) if (whole := source.mended(text)) else None
        if edits is not None and (result := apply_edits(source.text, edits)) not in seen:
            seen.add(result)
            if len(_words(result)) >= least:
                yield Draft(result, edits, log_likelihood, mended)


def _copies(context: str, text: str, source: str) -> bool:
    """Whether `text` has a run of the context's words, or all of a short one, that is new."""
    size = min(_COPIED_WORDS, len(_words(context)))

    def runs(of: str) -> set[tuple[str, ...]]:
        own = _words(of)
        return {tuple(own[start : start + size]) for start in range(len(own) - size + 1)}

    return size > 1 and bool(runs(context) & runs(text) - runs(source))


def ranked(
    segment: Segment,
    found: list[Draft],
    probabilities: np.ndarray | None,
    must_change: bool,
    settings: Seq2SeqSettings,
) -> list[Candidate]:
    """By likelihood and strength, and by a classifier's `probabilities` if there is no judge."""
    old, strength = _words(segment.text), segment.strength
    style_weight = settings.style_weight * strength / DEFAULT_STRENGTH
    wordings: dict[tuple[str, ...], list[Candidate]] = {}
    for row, draft in enumerate(found):
        new, styles = _words(draft.text), None if probabilities is None else probabilities[row]
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        changed = max(len(old), len(new)) - sum(m.size for m in matcher.get_matching_blocks())
        # A copy that was mended is not lazy: all that the generator changed was protected.
        is_lazy = must_change and not changed and not draft.mended
        preference = (
            draft.log_likelihood * (len(segment.tokens) + 2)
            + settings.change_weight * (strength - DEFAULT_STRENGTH) * changed
            - settings.mending_cost * draft.mended
            - settings.copy_cost * is_lazy
        )
        if styles is not None:
            preference += style_weight * np.log(styles[segment.target] + 1e-6)
        candidate = Candidate(draft.text, draft.edits, styles, float(preference))
        wordings.setdefault((*new,), []).append(candidate)
    # A judge's log-chance is added to these, so dividing them gives it the classifier's weight.
    scale = 1 / max(settings.style_weight, 1e-3)
    return [c._replace(preference=c.preference * scale) for c in _pooled(wordings.values())]


def _pooled(wordings: Iterable[list[Candidate]]) -> list[Candidate]:
    """A beam splits one wording's probability among variants of case and punctuation.

    So the best variant of each wording is ranked by their sum, and the other variants come last.
    """
    leading, others = [], []
    for variants in wordings:
        best, *rest = _best_first(variants)
        total = np.logaddexp.reduce([variant.preference for variant in variants])
        leading.append(best._replace(preference=float(total)))
        others += rest
    return _best_first(leading) + _best_first(others)


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.preference)


def _words(text: str) -> list[str]:
    """Without punctuation."""
    return [word for word in words(text) if word[-1].isalnum() or word[0] == "_"]
