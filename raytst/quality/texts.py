"""The quality of any system's rewrites, of any length."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from raytst.quality.base import Case, Judge, Quality, text_quality
from raytst.text.messages import body_and_frame
from raytst.text.prose import code_blocks, prose_sentences

_SENTENCE_TOKENS = 96


def assess(judge: Judge, texts: Sequence[Case]) -> list[Quality | None]:
    """None for a text that the judge cannot read."""
    parts = [_aligned(_without_frame(text)) or _aligned(text) for text in texts]
    verdicts = iter(judge.verdicts([case for cases in parts for case in cases]))
    found = []
    for text, cases in zip(texts, parts, strict=True):
        quality = text_quality(list(itertools.islice(verdicts, len(cases))), text.to is not None)
        if quality and code_blocks(text.source) != code_blocks(text.rewrite):
            quality = replace(quality, meaning=0.0, usable=None if text.to is None else 0.0)
        found.append(quality)
    return found


def _without_frame(text: Case) -> Case:
    """Blank the lines of a message's greeting, quotes and signature that the rewrite has kept."""
    body = body_and_frame(text.source)[0]
    ours, theirs, own = ({*map(str.strip, side.splitlines())} for side in (*text[:2], body))
    kept = (ours - own) & theirs
    source, rewrite = (
        "".join("\n" if line.strip() in kept else line for line in side.splitlines(keepends=True))
        for side in text[:2]
    )
    return Case(source, rewrite, text.to)


def _aligned(text: Case) -> list[Case]:
    """Sentence by sentence. Where some were split or merged, the text is judged as one."""
    ours, theirs = (prose_sentences(side, _SENTENCE_TOKENS) for side in text[:2])
    if len(ours) == len(theirs):
        return [Case(*sides, text.to) for sides in zip(ours, theirs, strict=True)]
    return [Case(" ".join(ours), " ".join(theirs), text.to)] if ours else []
