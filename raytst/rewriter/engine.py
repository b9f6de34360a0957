"""Requests in, Rewrites out: sentences, protection, attempts and edits around any method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import torch

from raytst.errors import UserError, quoted, unknown
from raytst.methods.base import DEFAULT_STRENGTH, Candidate, Method, Segment
from raytst.networks.batch import by_length
from raytst.text.edits import Edit, apply_edits, edits_between
from raytst.text.prose import prose_blocks, prose_tokens
from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.tokens import Token

T = TypeVar("T")

MOST_BEST = 10  # rewrites of one text that can be asked for
_TINY = 12  # sentences
_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Rewrite:
    """A rewritten text. Applying `edits` to `source` gives `text`."""

    source: str
    text: str
    to: str
    status: Literal["rewritten", "unchanged", "failed"]
    score: float
    edits: list[Edit]
    alternatives: "list[Rewrite] | None" = None  # the next best, where `n_best` is over 1

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = vars(self) | {"edits": [dict(vars(edit)) for edit in self.edits]}
        if (others := values.pop("alternatives")) is not None:
            values["alternatives"] = [other.to_dict() for other in others]
        return values


@dataclass(frozen=True)
class Request:
    """One text with its own options, so that different callers can share a batch."""

    text: str
    to: str
    context: str = ""
    strength: float = DEFAULT_STRENGTH
    keep: Sequence[str] = ()
    n_best: int = 1


class _Version(NamedTuple):
    edits: list[Edit]
    probabilities: np.ndarray  # [styles]


@dataclass
class Sentence:
    """A segment of a request's text, and the best rewrite of it so far."""

    start: int  # in the request's text
    segment: Segment
    best: _Version = field(default_factory=lambda: _Version([], np.empty(0)))
    others: list[_Version] = field(default_factory=list)
    mask: Sequence[tuple[float, bool]] = ()

    @property
    def score(self) -> float:
        return float(self.best.probabilities[self.segment.target])


@dataclass(frozen=True)
class Engine:
    """`rewrite` and `mask` each have three steps, which the endpoint takes a slice at a time."""

    model: Method[Any]

    def check(self, request: Request) -> None:
        if request.to not in self.model.styles:
            raise unknown("style", str(request.to), self.model.styles)
        if self.model.targets and request.to not in self.model.targets:
            raise UserError(
                f"this model did not learn to rewrite into {request.to!r}, only into "
                f"{quoted(self.model.targets)}. Choose that, or train one with --to {request.to}."
            )
        if not 0 <= request.strength <= 1:
            raise UserError(f"strength must be from 0 to 1, not {request.strength}")
        if type(request.n_best) is not int or not 1 <= request.n_best <= MOST_BEST:
            raise UserError(f"n_best must be from 1 to {MOST_BEST}, not {request.n_best!r}")

    def warm_up(self, to: str) -> None:
        """Have the method do what it puts off until its first rewrite."""
        self._in_batches(self._generate, [s.segment for s in self.sentences(Request("It is.", to))])

    def mask(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        texts = [self.sentences(request) for request in requests]
        self.mask_sentences([sentence for text in texts for sentence in text])
        return list(map(masked_text, requests, texts))

    def rewrite(self, requests: Sequence[Request]) -> list[Rewrite]:
        texts = [self.sentences(request) for request in requests]
        self.rewrite_sentences([sentence for text in texts for sentence in text])
        return list(map(rewritten_text, requests, texts))

    def mask_sentences(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        masks = self._in_batches(self.model.mask, [sentence.segment for sentence in sentences])
        for sentence, mask in zip(sentences, masks, strict=True):
            sentence.mask = mask
        return list(sentences)

    def rewrite_sentences(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """Returns those that needed work. The rest were in their target style already."""
        settings = self.model.settings
        sources = self._in_batches(self.model.style_probabilities, [s.segment for s in sentences])
        for sentence, probabilities in zip(sentences, sources, strict=True):
            sentence.best, sentence.others = _Version([], probabilities), []
        settled = self.model.settled
        open_ = [s for s in sentences if s.score < settled(s.segment.target) or not settings.screen]
        needed, left = open_, range(settings.attempts)
        while open_ and left:
            # A tiny batch costs nearly as much as a small one, so the last few retry all at once.
            count = len(left) if left[0] and len(left) * len(open_) <= _TINY else 1
            self._attempt(open_, left[:count])
            open_, left = [s for s in open_ if s.score < settings.convincing], left[count:]
        return needed

    def _attempt(self, sentences: list[Sentence], attempts: range) -> None:
        """Take a method's best if it is the first, or clearly nearer the target than the last."""
        settings = self.model.settings
        tries = [(attempt, sentence) for attempt in attempts for sentence in sentences]
        segments = [
            replace(
                s.segment, strength=min(1.0, s.segment.strength + settings.escalation * attempt)
            )
            for attempt, s in tries
        ]
        for (attempt, sentence), versions in zip(
            tries, self._in_batches(self._generate, segments), strict=True
        ):
            unscreened = not attempt and (self.model.generates or not settings.screen)
            if versions and (unscreened or sentence.score < settings.convincing):
                gain = versions[0].probabilities[sentence.segment.target] - sentence.score
                if unscreened or gain > (settings.least_gain if sentence.best.edits else 0):
                    sentence.best, versions[0] = versions[0], sentence.best
                sentence.others += versions

    def _generate(self, segments: Sequence[Segment]) -> list[list[_Version]]:
        pairs = zip(segments, self.model.generate(segments), strict=True)
        return [
            [
                version
                for candidate in candidates
                if (version := self._completed(segment, candidate))
            ]
            for segment, candidates in pairs
        ]

    def _completed(self, segment: Segment, candidate: Candidate) -> _Version | None:
        """None for a candidate that has changed something locked."""
        text, edits, probabilities = candidate
        if edits is None:
            edits = edits_between(segment.text, text)
            if any(e.start < t.end and t.start < e.end for e in edits for t in segment.locked):
                return None
        if probabilities is None:
            rewritten = replace(segment, text=text, tokens=prose_tokens(text), locked=frozenset())
            (probabilities,) = self.model.style_probabilities([rewritten])
        return _Version(edits, probabilities)

    @torch.no_grad()
    def _in_batches(
        self, work: Callable[[Sequence[Segment]], Iterable[T]], segments: Sequence[Segment]
    ) -> list[T]:
        most, found = self.model.settings.max_tokens, dict[int, T]()
        lengths = [len(s.tokens) + min(most, len(s.context)) for s in segments]
        for rows in by_length(lengths, _BATCH_TOKENS):
            found.update(zip(rows, work([segments[row] for row in rows]), strict=True))
        return [found[row] for row in range(len(segments))]

    def sentences(self, request: Request) -> list[Sentence]:
        settings, sentences = self.model.settings, []
        text, target = request.text, self.model.styles.index(request.to)
        count = 2 * request.n_best - 1  # some will fall short of the style
        blocks = prose_blocks(text)
        respells = self.model.generates
        kept = {t for tokens in blocks for t in protected(text, tokens, request.keep, respells)}
        limit, by_sentence = settings.max_tokens, settings.split_sentences
        for piece in (p for tokens in blocks for p in pieces(text, tokens, limit, by_sentence)):
            start, end = piece[0].start, piece[-1].end
            own = [Token(t.word, t.start - start, t.end - start, t.fixed) for t in piece]
            locked = {mine for mine, token in zip(own, piece, strict=True) if token in kept}
            segment = Segment(
                text[start:end], own, locked, request.context, target, request.strength, count
            )
            sentences.append(Sentence(start, segment))
        return sentences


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
    """The n-th alternative takes each sentence's n-th, or its best where it has no more."""
    best = _assemble(request, sentences, [sentence.best for sentence in sentences])
    if request.n_best == 1:
        return best
    good = [
        [v for v in s.others if v.edits and v.probabilities.argmax() == s.segment.target]
        for s in sentences
    ]
    found = {best.text: best}
    for rank in range(max(map(len, good), default=0)):
        versions = [
            v[rank] if rank < len(v) else s.best for s, v in zip(sentences, good, strict=True)
        ]
        other = _assemble(request, sentences, versions)
        found.setdefault(other.text, other)
    return replace(best, alternatives=list(found.values())[1 : request.n_best])


def _assemble(request: Request, sentences: list[Sentence], versions: list[_Version]) -> Rewrite:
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
    status: Any = "failed" if total.argmax() != target else "rewritten" if edits else "unchanged"
    score = round(float(total[target] / total.sum()), 4)
    return Rewrite(text, apply_edits(text, edits), request.to, status, score, edits)
