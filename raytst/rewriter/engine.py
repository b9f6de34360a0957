"""Requests in, Rewrites out: sentences, protection, attempts and edits around any method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from raytst.errors import UserError, quoted, unknown
from raytst.methods.base import Candidate, Method, Segment
from raytst.model_folder import Card, load_model, read_card
from raytst.networks.batch import by_length
from raytst.networks.products import for_inference
from raytst.quality.estimator import Estimator, missing
from raytst.rewriter.assembly import masked_text, rewritten_text
from raytst.rewriter.ranking import rank
from raytst.rewriter.records import MOST_BEST, Request, Rewrite, Sentence, Version
from raytst.storage import Location, PathLike
from raytst.text.edits import edits_between
from raytst.text.prose import prose_blocks, prose_tokens
from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.tokens import Token
from raytst.training.precision import best_device

T = TypeVar("T")

_TINY = 12  # sentences
_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Engine:
    """`rewrite` and `mask` each have three steps, which the endpoint takes a slice at a time."""

    model: Method[Any]
    card: Card | None = None
    open_judge: Callable[[], Estimator] = missing

    @classmethod
    def load(cls, path: PathLike | Location, device: str | None = None) -> "Engine":
        folder, place = read_card(Location.of(path))[0], device or best_device()
        model, card = load_model(folder)
        judge = partial(Estimator.of_model, folder, card, place)
        return cls(for_inference(model.to(place)), card, judge)

    @classmethod
    def of(cls, model: Method[Any]) -> "Engine":
        """For a model in memory. One that is still being trained is copied."""
        return cls(for_inference(model))

    @cached_property
    def judge(self) -> Estimator | None:
        return self.open_judge() if self.info["quality"] else None

    @property
    def estimator(self) -> Estimator:
        return self.judge or missing()

    @property
    def styles(self) -> tuple[str, ...]:
        return self.model.styles

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.model.targets or self.styles)

    @property
    def info(self) -> dict[str, Any]:
        return {
            "id": self.card.id if self.card else None,
            "method": self.model.name,
            "styles": list(self.styles),
            "targets": list(self.targets),
            "dev": self.card.dev if self.card else {},
            "quality": bool(self.card and self.card.has_quality),
        }

    def target(self, to: str | None) -> str:
        """The style to write, which a model with only one target need not be told."""
        if to is None and len(self.targets) > 1:
            raise UserError(f"name the style to write with `to`: one of {quoted(self.targets)}.")
        return self.targets[0] if to is None else to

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
        if not 0 <= (request.min_quality or 0) <= 1:
            raise UserError(f"min_quality must be from 0 to 1, not {request.min_quality}")
        if request.is_judged:
            _ = self.estimator

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first rewrite."""
        request = Request("It is.", self.targets[0])
        self._candidates([sentence.segment for sentence in self.sentences(request)])
        _ = self.judge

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
            sentence.best = sentence.source = Version([], probabilities)
            sentence.others = []
        settled = self.model.settled
        open_ = [s for s in sentences if s.score < settled(s.segment.target) or not settings.screen]
        needed, left = open_, range(settings.attempts)
        while open_ and left:
            # A tiny batch costs nearly as much as a small one, so the last few retry all at once.
            count = len(left) if left[0] and len(left) * len(open_) <= _TINY else 1
            self._attempt(open_, left[:count])
            open_, left = [s for s in open_ if s.score < settings.convincing], left[count:]
        if judged := [sentence for sentence in sentences if sentence.request.is_judged]:
            rank(judged, {*map(id, needed)}, self.estimator, self._candidates)
        return list({id(sentence): sentence for sentence in (*needed, *judged)}.values())

    def _candidates(self, segments: Sequence[Segment]) -> list[list[Version]]:
        return self._in_batches(self._generate, segments)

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
        for (attempt, sentence), versions in zip(tries, self._candidates(segments), strict=True):
            unscreened = not attempt and (self.model.generates or not settings.screen)
            if versions and (unscreened or sentence.score < settings.convincing):
                gain = versions[0].probabilities[sentence.segment.target] - sentence.score
                if unscreened or gain > (settings.least_gain if sentence.best.edits else 0):
                    sentence.best, versions[0] = versions[0], sentence.best
                sentence.others += versions

    def _generate(self, segments: Sequence[Segment]) -> list[list[Version]]:
        pairs = zip(segments, self.model.generate(segments), strict=True)
        return [
            [
                version
                for candidate in candidates
                if (version := self._completed(segment, candidate))
            ]
            for segment, candidates in pairs
        ]

    def _completed(self, segment: Segment, candidate: Candidate) -> Version | None:
        """None for a candidate that has changed something locked."""
        text, edits, probabilities = candidate
        if edits is None:
            edits = edits_between(segment.text, text)
            if any(e.start < t.end and t.start < e.end for e in edits for t in segment.locked):
                return None
        if probabilities is None:
            rewritten = replace(segment, text=text, tokens=prose_tokens(text), locked=frozenset())
            (probabilities,) = self.model.style_probabilities([rewritten])
        return Version(edits, probabilities)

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
            sentences.append(Sentence(request, start, segment))
        return sentences
