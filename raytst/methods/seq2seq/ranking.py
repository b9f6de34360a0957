"""From a beam's hypotheses to candidates that keep the protected spans, best first."""

import difflib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from raytst.methods.base import DEFAULT_STRENGTH, Candidate, Segment
from raytst.methods.seq2seq.settings import Seq2SeqSettings
from raytst.methods.seq2seq.spans import Guarded
from raytst.text.edits import Edit, apply_edits
from raytst.text.tokens import words

_LEAST_SHARE = 0.25  # of a source's words; a shorter rewrite has lost some of the text


class Draft(NamedTuple):
    text: str
    edits: list[Edit]
    log_likelihood: float
    mended: bool


def drafts(source: Guarded, written: Iterable[tuple[str, float]]) -> Iterator[Draft]:
    """Those of the generator's texts that are whole, or can be made so."""
    seen, least = set(), max(1.0, _LEAST_SHARE * len(_spoken(source.text)))
    for text, log_likelihood in written:
        if "\ufffd" in text and "\ufffd" not in source.text:  # half of a character's bytes
            continue
        edits = source.edits(text)
        if mended := edits is None:
            edits = source.edits(whole) if (whole := source.mended(text)) else None
        if edits is not None and (result := apply_edits(source.text, edits)) not in seen:
            seen.add(result)
            if len(_spoken(result)) >= least:
                yield Draft(result, edits, log_likelihood, mended)


def ranked(
    segment: Segment,
    found: list[Draft],
    probabilities: np.ndarray,
    must_change: bool,
    settings: Seq2SeqSettings,
) -> list[Candidate]:
    """A mended copy is not idle: all that the generator wanted to change was protected."""
    old, strength = _spoken(segment.text), segment.strength
    style_weight = settings.style_weight * strength / DEFAULT_STRENGTH
    wordings: dict[tuple[str, ...], list[tuple[float, Candidate]]] = {}
    for draft, styles in zip(found, probabilities, strict=True):
        new = _spoken(draft.text)
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        changed = max(len(old), len(new)) - sum(m.size for m in matcher.get_matching_blocks())
        is_idle = must_change and not changed and not draft.mended
        rank = (
            draft.log_likelihood * (len(segment.tokens) + 2)
            + style_weight * np.log(styles[segment.target] + 1e-6)
            + settings.change_weight * (strength - DEFAULT_STRENGTH) * changed
            - settings.mending_cost * draft.mended
            - settings.copy_cost * is_idle
        )
        wordings.setdefault((*new,), []).append((rank, Candidate(draft.text, draft.edits, styles)))
    return _pooled(wordings.values())


def _pooled(wordings: Iterable[list[tuple[float, Candidate]]]) -> list[Candidate]:
    """A beam splits one wording's probability among variants of case and punctuation.

    So the best variant of each has the rank of them all, and the other variants come last.
    """
    leading, others = [], []
    for variants in wordings:
        (_, best), *rest = sorted(variants, key=lambda entry: -entry[0])
        leading.append((np.logaddexp.reduce([rank for rank, _ in variants]), best))
        others += rest
    return [c for part in (leading, others) for _, c in sorted(part, key=lambda entry: -entry[0])]


def _spoken(text: str) -> list[str]:
    return [word for word in words(text) if word[-1].isalnum() or word[0] == "_"]
