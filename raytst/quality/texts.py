"""The quality of any system's rewrites, of any length."""

import itertools
from collections.abc import Sequence

from raytst.quality.base import Case, Judge, Quality, text_quality
from raytst.text.prose import prose_sentences

_SENTENCE_TOKENS = 96


def assess(judge: Judge, texts: Sequence[Case]) -> list[Quality | None]:
    """None for a text that the judge cannot read."""
    parts = [_aligned(text) for text in texts]
    verdicts = iter(judge.verdicts([case for cases in parts for case in cases]))
    return [
        text_quality(list(itertools.islice(verdicts, len(cases))), text.to is not None)
        for text, cases in zip(texts, parts, strict=True)
    ]


def _aligned(text: Case) -> list[Case]:
    """Sentence by sentence. Where some were split or merged, the text is judged as one."""
    ours, theirs = (prose_sentences(side, _SENTENCE_TOKENS) for side in text[:2])
    if len(ours) == len(theirs):
        return [Case(*sides, text.to) for sides in zip(ours, theirs, strict=True)]
    return [Case(" ".join(ours), " ".join(theirs), text.to)] if ours else []
