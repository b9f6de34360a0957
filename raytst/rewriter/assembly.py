"""From a text's finished sentences to the answer for the whole text."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from raytst.quality.base import text_quality
from raytst.rewriter.records import Failure, Request, Rewrite, Sentence, Status, Version
from raytst.text.edits import Edit, apply_edits, edits_between
from raytst.text.sentences import fitted, is_cut


def masked_text(request: Request, sentences: list[Sentence]) -> dict[str, Any]:
    tokens: list[dict[str, Any]] = [
        {
            "text": sentence.segment.text[token.start : token.end],
            "start": sentence.start + token.start,
            "end": sentence.start + token.end,
            "attribution": round(attribution, 4),
            "masked": masked,
        }
        for sentence in sentences
        for token, (attribution, masked) in zip(sentence.segment.tokens, sentence.mask, strict=True)
    ]
    blanks = [Edit(token["start"], token["end"], "<mask>") for token in tokens if token["masked"]]
    return {"source": request.text, "masked": apply_edits(request.text, blanks), "tokens": tokens}


def rewritten_text(request: Request, sentences: list[Sentence]) -> Rewrite:
    best = _assemble(request, sentences, [sentence.best for sentence in sentences])
    others = _alternatives(request, sentences, best) if request.n_best > 1 else None
    usable = (best.quality.usable or 0) if best.quality else 0
    if best.status == "unchanged":  # what matters then is the chance that it needs no change
        usable = min((s.best.chance for s in sentences if s.has_words), default=1)
    if usable < (request.min_quality or 0):
        source = _assemble(request, sentences, [sentence.source for sentence in sentences])
        attempt = {"quality": best.quality, "failures": best.failures}
        return replace(source, status="withheld", alternatives=[best, *(others or ())], **attempt)  # type: ignore[arg-type]
    return replace(best, alternatives=others)


def _alternatives(request: Request, sentences: list[Sentence], best: Rewrite) -> list[Rewrite]:
    """The n-th takes each sentence's n-th that passes, or its best where it has no more."""
    good = [[v for v in sentence.others if v.edits and v.passes] for sentence in sentences]
    found = {best.text: best}
    for rank in range(max(map(len, good), default=0)):
        versions = [
            own[rank] if rank < len(own) else s.best for s, own in zip(sentences, good, strict=True)
        ]
        other = _assemble(request, sentences, versions)
        found.setdefault(other.text, other)
    return list(found.values())[1 : request.n_best]


def _edits(text: str, sentences: list[Sentence], versions: list[Version]) -> Iterator[Edit]:
    """In the whole text. The pieces of a sentence that was cut must read as one sentence again."""
    cuts = [
        is_cut(a.segment.text, text[a.start + len(a.segment.text) : b.start], b.segment.text)
        and not (a.is_frame or b.is_frame)
        for a, b in itertools.pairwise(sentences)
    ]
    sides = itertools.pairwise([False, *cuts, False])
    for sentence, version, (before, after) in zip(sentences, versions, sides, strict=True):
        source, written = sentence.segment.text, sentence.text_of(version)
        joined = fitted(source, written, before, after)
        for edit in version.edits if joined == written else edits_between(source, joined):
            yield Edit(edit.start + sentence.start, edit.end + sentence.start, edit.replacement)


def _assemble(request: Request, sentences: list[Sentence], versions: list[Version]) -> Rewrite:
    """A text fails if one sentence does. Its score is their mean, weighted by their lengths."""
    text, pairs = request.text, list(zip(sentences, versions, strict=True))
    if not sentences:
        return Rewrite(text, text, request.to, "unchanged", 0.0, [])
    edits = list(_edits(text, sentences, versions))
    lengths = [0 if s.is_frame else len(s.segment.tokens) for s in sentences]
    score = sum(n * version.score for n, version in zip(lengths, versions, strict=True))
    failures = [Failure(s.segment.text, why) for s, v in pairs if (why := s.shortfall(v))]
    status: Status = "failed" if failures else "rewritten" if edits else "unchanged"
    return Rewrite(
        text,
        apply_edits(text, edits),
        request.to,
        status,
        round(score / max(1, sum(lengths)), 4),
        edits,
        quality=text_quality([version.verdict for s, version in pairs if s.has_words]),
        failures=failures,
        by="teacher" if any(version.by_teacher for version in versions) else "model",
    )
