"""Requests in, Rewrites out: sentences, protection and a judge around any method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

from raytst.errors import UserError, quoted, unknown
from raytst.methods.base import Method, Segment
from raytst.model_folder import Card, judge_folder, load_model, read_card
from raytst.quality.base import Case, Judge
from raytst.quality.judge import open_judge
from raytst.rewriter.assembly import masked_text, rewritten_text
from raytst.rewriter.attempts import rewrite_by_classifier
from raytst.rewriter.proposer import Proposer
from raytst.rewriter.ranking import judge_best, judged, rewrite_by_judge, search_further
from raytst.rewriter.records import MOST_BEST, Request, Rewrite, Sentence
from raytst.storage import Location, PathLike
from raytst.text.messages import body_and_frame
from raytst.text.prose import prose_blocks
from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.tokens import Token
from raytst.training.precision import best_device


def no_judge(model: object = "MODEL") -> NoReturn:
    raise UserError(
        "quality is unavailable: this model has no judge. Train without --no-quality, or add one: "
        f"raytst calibrate {model} --corpus CORPUS --out NEW_MODEL"
    )


@dataclass(frozen=True)
class Engine:
    """`rewrite` and `mask` each have three steps, which the endpoint takes a slice at a time."""

    model: Method[Any]
    judge: Judge | None = None
    card: Card | None = None

    @classmethod
    def load(cls, path: PathLike | Location, device: str | None = None) -> "Engine":
        folder, place = read_card(Location.of(path))[0], device or best_device()
        model, card = load_model(folder, place)
        judge = judge_folder(folder, card)
        return cls(model, open_judge(judge, place) if judge else None, card)

    @classmethod
    def of(cls, model: Method[Any], judge: Judge | None = None) -> "Engine":
        """For a model in memory. One that is still being trained is copied."""
        return cls(model.for_inference(), judge)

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
            "quality": self.judge is not None,
        }

    @cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self.model)

    def target(self, to: str | None) -> str:
        """The style to write, which a model with only one target need not be told."""
        if to is None and len(self.targets) > 1:
            raise UserError(f"name the style to write with --to: one of {quoted(self.targets)}.")
        return self.targets[0] if to is None else to

    def check(self, request: Request) -> None:
        if request.to not in self.styles:
            raise unknown("style", str(request.to), self.styles)
        if request.to not in self.targets:
            raise UserError(
                f"this model did not learn to rewrite into {request.to!r}, only into "
                f"{quoted(self.targets)}. Choose that, or train one with --to {request.to}."
            )
        if not 0 <= request.strength <= 1:
            raise UserError(f"strength must be from 0 to 1, not {request.strength}")
        if type(request.n_best) is not int or not 1 <= request.n_best <= MOST_BEST:
            raise UserError(f"n_best must be from 1 to {MOST_BEST}, not {request.n_best!r}")
        if not 0 <= (request.min_quality or 0) <= 1:
            raise UserError(f"min_quality must be from 0 to 1, not {request.min_quality}")
        if request.wants_quality and not self.judge:
            no_judge()
        self._check_context(request)

    def _check_context(self, request: Request) -> None:
        if request.context.strip() and not self.model.reads_context:
            raise UserError(
                "this model never learnt from contexts, and would write one into its rewrite. "
                "Leave the context out, or train a model with --context-column."
            )

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first rewrite."""
        request = Request("It is.", self.targets[0])
        self._proposer.versions([sentence.segment for sentence in self.sentences(request)])
        self.rewrite([request])

    def mask(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        texts = [self.sentences(request) for request in requests]
        self.mask_sentences([sentence for text in texts for sentence in text])
        return list(map(masked_text, requests, texts))

    def rewrite(self, requests: Sequence[Request]) -> list[Rewrite]:
        texts = [self.sentences(request) for request in requests]
        self.rewrite_sentences([sentence for text in texts for sentence in text])
        return list(map(rewritten_text, requests, texts))

    def candidates(self, requests: Sequence[Request]) -> list[list[str]]:
        """A teacher's work: for each text, up to `n_best` rewrites that no judge has read."""
        texts = [self.sentences(request) for request in requests]
        sentences = self._readable([sentence for text in texts for sentence in text])
        if self.model.has_classifier:
            rewrite_by_classifier(sentences, self._proposer)
        else:
            beams = self._proposer.versions([sentence.segment for sentence in sentences])
            for sentence, beam in zip(sentences, beams, strict=True):
                passing = [version._replace(in_style=True) for version in beam]
                sentence.best, *sentence.others = passing or [sentence.source]
        return [
            [r.text for r in (best, *(best.alternatives or ())) if r.status != "failed"]
            for best in map(rewritten_text, requests, texts)
        ]

    def mask_sentences(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        masks = self._proposer.in_batches(self.model.mask, [s.segment for s in sentences])
        for sentence, mask in zip(sentences, masks, strict=True):
            sentence.mask = mask
        return list(sentences)

    def rewrite_sentences(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """Returns those that needed work. The rest were in their target style already."""
        frames = [sentence for sentence in sentences if sentence.is_frame]
        needed = self._rewrite_readable(self._readable(sentences))
        # What was taken for an insult may be a name, which only a rewrite that passes replaces.
        failed = [s for s in frames if s.best.edits and not s.best.passes]
        for sentence in failed:
            sentence.best = sentence.source
        if failed and self.judge:
            judge_best(failed, self.judge)
        return needed

    def _rewrite_readable(self, readable: list[Sentence]) -> list[Sentence]:
        judge = self.judge
        if not judge:
            return rewrite_by_classifier(readable, self._proposer)
        if not self.model.has_classifier:
            return rewrite_by_judge([s for s in readable if s.has_words], self._proposer, judge)
        needed = rewrite_by_classifier(readable, self._proposer)
        judge_best(readable, judge)
        search_further([s for s in needed if s.request.wants_quality], self._proposer, judge)
        listed = [s for s in needed if s.request.n_best > 1 and not s.request.wants_quality]
        for sentence, others in zip(
            listed, judged(judge, listed, [s.others for s in listed]), strict=True
        ):
            sentence.others = others
        return readable

    def _readable(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """Start each sentence from its source. Returns those that the method can rewrite."""
        sources = self._proposer.sources([sentence.segment for sentence in sentences])
        for sentence, source in zip(sentences, sources, strict=True):
            sentence.best, sentence.source, sentence.others = source, source, []
        frames = [sentence for sentence in sentences if sentence.is_frame]
        if frames and self.judge:  # an insult in the place of a name is no greeting
            cases = [Case(s.segment.text, s.segment.text, "civil") for s in frames]
            for sentence, verdict in zip(frames, self.judge.verdicts(cases), strict=True):
                sentence.is_frame = not verdict or verdict.passes
        body = [sentence for sentence in sentences if not sentence.is_frame]
        for sentence in body:
            sentence.is_readable = self.model.reads(sentence.segment)
        return [sentence for sentence in body if sentence.is_readable]

    def sentences(self, request: Request) -> list[Sentence]:
        """For a generator, run-ons are split, quotes left out, and a message's frame marked."""
        self._check_context(request)
        settings, generates = self.model.settings, self.model.open_vocabulary
        text = request.text
        body, frame = body_and_frame(text) if generates else (text, "")
        framing = prose_blocks(frame) if frame.strip() else []
        blocks = sorted([*prose_blocks(body), *framing], key=lambda tokens: tokens[0].start)
        kept = {t for tokens in blocks for t in protected(text, tokens, request.keep, generates)}
        count = 2 * request.n_best - 1  # some will fall short of the style
        blank = Segment(
            "",
            [],
            frozenset(),
            request.context,
            self.styles.index(request.to),
            request.strength,
            count,
        )
        sentences = []
        for tokens in blocks:
            for piece in pieces(
                text, tokens, settings.max_tokens, settings.split_sentences, generates
            ):
                start, end = piece[0].start, piece[-1].end
                own = [Token(t.word, t.start - start, t.end - start, t.fixed) for t in piece]
                locked = {mine for mine, token in zip(own, piece, strict=True) if token in kept}
                segment = replace(blank, text=text[start:end], tokens=own, locked=locked)
                sentences.append(Sentence(request, start, segment, is_frame=tokens in framing))
        return sentences
