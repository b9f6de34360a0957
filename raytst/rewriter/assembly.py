"""From a text's finished sentences to the answer for the whole text."""

from dataclasses import replace
from typing import Any

import numpy as np

from raytst.quality.estimate import text_quality
from raytst.rewriter.records import Failure, Request, Rewrite, Sentence, Status, Version
from raytst.text.edits import Edit, apply_edits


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
    if sentences and usable < (request.min_quality or 0):
        source = _assemble(request, sentences, [sentence.source for sentence in sentences])
        attempts = [best, *(others or ())]
        return replace(source, status="withheld", alternatives=attempts, quality=best.quality)
    return replace(best, alternatives=others)


def _alternatives(request: Request, sentences: list[Sentence], best: Rewrite) -> list[Rewrite]:
    """The n-th takes each sentence's n-th, or its best where it has no more."""
    good = [list(filter(s.reaches_target, s.others)) for s in sentences]
    found = {best.text: best}
    for rank in range(max(map(len, good), default=0)):
        versions = [
            v[rank] if rank < len(v) else s.best for s, v in zip(sentences, good, strict=True)
        ]
        other = _assemble(request, sentences, versions)
        found.setdefault(other.text, other)
    return list(found.values())[1 : request.n_best]


def _assemble(request: Request, sentences: list[Sentence], versions: list[Version]) -> Rewrite:
    """A text's score is the mean of its sentences', weighted by their lengths."""
    text = request.text
    if not sentences:
        return Rewrite(text, text, request.to, "unchanged", 0.0, [])
    edits, total = [], np.zeros_like(versions[0].probabilities)
    for sentence, version in zip(sentences, versions, strict=True):
        total += len(sentence.segment.tokens) * version.probabilities
        shift = sentence.start
        edits += [Edit(e.start + shift, e.end + shift, e.replacement) for e in version.edits]
    target = sentences[0].segment.target
    failures = [
        Failure(sentence.segment.text, "style")
        for sentence, version in zip(sentences, versions, strict=True)
        if sentence.has_words and version.probabilities.argmax() != target
    ]
    status: Status = "failed" if failures else "rewritten" if edits else "unchanged"
    score = round(float(total[target] / total.sum()), 4)
    quality = text_quality([version.estimate for version in versions])
    new = apply_edits(text, edits)
    return Rewrite(text, new, request.to, status, score, edits, None, quality, failures)
