"""The quality of any system's rewrites, of any length."""

import itertools
from collections.abc import Sequence

from raytst.quality.estimate import Case, Quality, text_quality
from raytst.quality.estimator import Estimator
from raytst.text.prose import prose_sentences

_PIECE_TOKENS = 64


def assess(estimator: Estimator, texts: Sequence[Case]) -> list[Quality | None]:
    """None for a text that the judges cannot read."""
    parts = [_aligned(text) for text in texts]
    estimates = iter(estimator.estimate([case for cases in parts for case in cases]))
    return [
        text_quality(list(itertools.islice(estimates, len(cases))), text.target is not None)
        for text, cases in zip(texts, parts, strict=True)
    ]


def _aligned(text: Case) -> list[Case]:
    """Sentence by sentence. Where some were split or merged, the text is judged as one."""
    ours, theirs = (prose_sentences(side, _PIECE_TOKENS) for side in text[:2])
    if len(ours) == len(theirs):
        return [Case(*sides, text.target) for sides in zip(ours, theirs, strict=True)]
    return [Case(" ".join(ours), " ".join(theirs), text.target)] if ours else []
