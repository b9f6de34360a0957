"""Requests in, Rewrites out: sentences, protection, attempts and edits around any method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from raytst.errors import UserError, unknown
from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.networks.batch import Batch, by_length, pad
from raytst.text.edits import Edit, Splice, apply_edits, apply_splices, render
from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.tokens import Token, tokenize, words
from raytst.text.vocabulary import SEPARATOR, UNKNOWN

SETTLED = 0.7  # a sentence this likely to be in the target style is left alone
CONVINCING = 0.9  # a rewrite less likely than this gets another attempt
ESCALATION = 0.2  # the strength that each attempt adds


@dataclass(frozen=True)
class Rewrite:
    """A rewritten text. Applying `edits` to `source` gives `text`."""

    source: str
    text: str
    to: str
    status: Literal["rewritten", "unchanged", "failed"]
    score: float
    edits: list[Edit]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"edits": [dict(vars(edit)) for edit in self.edits]}


@dataclass(frozen=True)
class Request:
    """One text with its own options, so that different callers can share a batch."""

    text: str
    to: str
    context: str = ""
    strength: float = DEFAULT_STRENGTH
    keep: Sequence[str] = ()


@dataclass
class _Sentence:
    """A piece of a request's text, and the best rewrite of it so far."""

    request: int
    tokens: list[Token]
    locked: list[bool]
    context: list[int]
    ids: list[int]
    target: int = 0
    splices: list[Splice] = field(default_factory=list)
    chances: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Engine:
    model: Method[Any]

    def mask(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        found: list[list[dict[str, Any]]] = [[] for _ in requests]
        for group, batch, locked in self._batches(self._sentences(requests)):
            with torch.no_grad():
                scores = self.model.scores(batch)
                marked = self.model.marked(scores, batch, locked)
            for sentence, row, marks in zip(group, scores.tolist(), marked.tolist(), strict=True):
                source = requests[sentence.request].text
                found[sentence.request] += [
                    {
                        "text": source[token.start : token.end],
                        "start": token.start,
                        "end": token.end,
                        "attribution": round(row[index], 4),
                        "masked": marks[index],
                    }
                    for index, token in enumerate(sentence.tokens, len(sentence.context))
                ]
        results = []
        for request, tokens in zip(requests, found, strict=True):
            tokens.sort(key=lambda token: token["start"])
            blanks = [Edit(t["start"], t["end"], "<mask>") for t in tokens if t["masked"]]
            masked = apply_edits(request.text, blanks)
            results.append({"source": request.text, "masked": masked, "tokens": tokens})
        return results

    def check(self, request: Request) -> None:
        if request.to not in self.model.styles:
            raise unknown("style", str(request.to), self.model.styles)
        if not 0 <= request.strength <= 1:
            raise UserError(f"strength must be from 0 to 1, not {request.strength}")

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request]) -> list[Rewrite]:
        sentences = self._sentences(requests)
        sources = self.model.guide.probabilities([s.context + s.ids for s in sentences])
        for sentence, chances in zip(sentences, sources.numpy(), strict=True):
            sentence.chances = chances
        open_ = [s for s in sentences if s.chances[s.target] < SETTLED and not all(s.locked)]
        for attempt in range(self.model.settings.attempts):
            for group, batch, locked in self._batches(open_):
                asked = torch.tensor([requests[s.request].strength for s in group])
                strength = (asked + ESCALATION * attempt).clamp(max=1).to(locked.device)
                self._keep_better(group, self.model.rewrite(batch, locked, strength))
            open_ = [s for s in open_ if s.chances[s.target] < CONVINCING]

        parts: list[list[_Sentence]] = [[] for _ in requests]
        for sentence in sentences:
            parts[sentence.request].append(sentence)
        return [self._assemble(*pair) for pair in zip(requests, parts, strict=True)]

    def _keep_better(self, group: list[_Sentence], proposals: list[list[Splice]]) -> None:
        """Take each proposal that is the first, or clearly nearer the target than the last."""
        encode = self.model.vocabulary.encode
        rows = [
            s.context + encode(apply_splices([token.word for token in s.tokens], splices))
            for s, splices in zip(group, proposals, strict=True)
        ]
        verdicts = self.model.guide.probabilities(rows).numpy()
        for sentence, splices, chances in zip(group, proposals, verdicts, strict=True):
            gain = chances[sentence.target] - sentence.chances[sentence.target]
            if gain > (0.05 if sentence.splices else 0):
                sentence.splices, sentence.chances = splices, chances

    def _assemble(self, request: Request, sentences: list[_Sentence]) -> Rewrite:
        text = request.text
        if not sentences:
            return Rewrite(text, text, request.to, "unchanged", 0.0, [])
        edits = []
        for sentence in sentences:
            if sentence.splices:
                locked = {
                    t for t, lock in zip(sentence.tokens, sentence.locked, strict=True) if lock
                }
                edits += render(text, sentence.tokens, sentence.splices, locked)
        chances = sum(len(s.ids) * s.chances for s in sentences) / sum(
            len(s.ids) for s in sentences
        )
        target = sentences[0].target
        reached = np.argmax(chances) == target
        status: Any = "failed" if not reached else "rewritten" if edits else "unchanged"
        score = round(float(np.take(chances, target)), 4)
        return Rewrite(text, apply_edits(text, edits), request.to, status, score, edits)

    def _sentences(self, requests: Sequence[Request]) -> list[_Sentence]:
        settings, encode = self.model.settings, self.model.vocabulary.encode
        sentences = []
        for index, request in enumerate(requests):
            text, target = request.text, self.model.styles.index(request.to)
            tokens = tokenize(text)
            kept = protected(text, tokens, request.keep)
            context = encode(words(request.context)[-settings.max_tokens :])
            context += [SEPARATOR] if context else []
            for piece in pieces(text, tokens, settings.max_tokens, settings.split_sentences):
                ids = encode(token.word for token in piece)
                # A model has no grounds to change a word that it does not know.
                locked = [id_ == UNKNOWN or t in kept for id_, t in zip(ids, piece, strict=True)]
                sentences.append(_Sentence(index, piece, locked, context, ids, target))
        return sentences

    def _batches(
        self, sentences: list[_Sentence]
    ) -> Iterator[tuple[list[_Sentence], Batch, Tensor]]:
        device = self.model.device
        for rows in by_length([len(s.context) + len(s.ids) for s in sentences], tokens=2048):
            group = [sentences[row] for row in rows]
            batch = Batch.of(
                [s.context + s.ids for s in group],
                [s.target for s in group],
                [len(s.context) for s in group],
            )
            locked = pad([[True] * len(s.context) + s.locked for s in group], np.bool_)
            yield group, batch.to(device), locked.to(device)
