"""Requests in, Rewrites out: sentences, protection, attempts and edits around any method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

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
from raytst.text.vocabulary import SEPARATOR

SETTLED = 0.7  # a sentence this likely to be in the target style is left alone
CONVINCING = 0.9  # a rewrite less likely than this gets another attempt
ESCALATION = 0.2  # the strength that each attempt adds
MOST_BEST = 10  # rewrites of one text that can be asked for
_TINY = 12  # sentences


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
    splices: list[Splice]
    chances: np.ndarray  # of each style


@dataclass
class _Sentence:
    """A piece of a request's text, and the best rewrite of it so far."""

    request: int
    tokens: list[Token]
    locked: list[bool]
    context: list[int]
    words: list[str]
    target: int
    best: _Version = field(default_factory=lambda: _Version([], np.empty(0)))
    others: list[_Version] = field(default_factory=list)

    @property
    def chance(self) -> float:
        return float(self.best.chances[self.target])


@dataclass(frozen=True)
class Engine:
    model: Method[Any]
    before_batch: Callable[[], None] = lambda: None  # may raise, to give the work up

    def mask(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        found: list[list[dict[str, Any]]] = [[] for _ in requests]
        sentences = self._sentences(requests)
        for rows, batch, locked in self._batches(sentences):
            group = [sentences[row] for row in rows]
            with torch.no_grad():
                scores = self.model.scores(batch)
                marked = self.model.masked_tokens(scores, batch, locked)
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
        if type(request.n_best) is not int or not 1 <= request.n_best <= MOST_BEST:
            raise UserError(f"n_best must be from 1 to {MOST_BEST}, not {request.n_best!r}")

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request]) -> list[Rewrite]:
        sentences = self._sentences(requests)
        for sentence, source in zip(
            sentences, self._judged([(s, []) for s in sentences]), strict=True
        ):
            sentence.best = source
        open_ = [s for s in sentences if s.chance < SETTLED and not all(s.locked)]
        left = range(self.model.settings.attempts)
        while open_ and left:
            # A tiny batch costs nearly as much as a small one, so the last few retry all at once.
            count = len(left) if left[0] and len(left) * len(open_) <= _TINY else 1
            self._attempt(open_, requests, left[:count])
            open_, left = [s for s in open_ if s.chance < CONVINCING], left[count:]

        parts: list[list[_Sentence]] = [[] for _ in requests]
        for sentence in sentences:
            parts[sentence.request].append(sentence)
        return [_with_alternatives(*pair) for pair in zip(requests, parts, strict=True)]

    def _attempt(
        self, sentences: list[_Sentence], requests: Sequence[Request], attempts: range
    ) -> None:
        """Take a method's best if it is the first, or clearly nearer the target than the last."""
        tries = [(attempt, sentence) for attempt in attempts for sentence in sentences]
        proposals: list[list[list[Splice]]] = [[] for _ in tries]
        for rows, batch, locked in self._batches([sentence for _, sentence in tries]):
            asked = [(tries[row][0], requests[tries[row][1].request]) for row in rows]
            strengths = [min(1.0, r.strength + ESCALATION * attempt) for attempt, r in asked]
            # Twice as many as are wanted, since some will fall short of the style.
            counts = [2 * request.n_best - 1 for _, request in asked]
            found = self.model.propose(
                batch, locked, torch.tensor(strengths, device=locked.device), max(counts)
            )
            for row, ways, count in zip(rows, found, counts, strict=True):
                proposals[row] = ways[:count]
        pairs = list(zip(tries, proposals, strict=True))
        judged = iter(self._judged([(s, splices) for (_, s), ways in pairs for splices in ways]))
        for (_, sentence), ways in pairs:
            versions = [next(judged) for _ in ways]
            if versions and sentence.chance < CONVINCING:
                gain = versions[0].chances[sentence.target] - sentence.chance
                if gain > (0.05 if sentence.best.splices else 0):
                    sentence.best, versions[0] = versions[0], sentence.best
                sentence.others += versions

    def _judged(self, proposals: Sequence[tuple[_Sentence, list[Splice]]]) -> list[_Version]:
        rows = [(s, apply_splices(s.words, splices)) for s, splices in proposals]
        chances = np.empty((len(rows), len(self.model.styles)), np.float32)
        for group in by_length([len(s.context) + len(spelt) for s, spelt in rows], tokens=2048):
            batch = self._batch([rows[row] for row in group])
            chances[group] = self.model.probabilities(batch).cpu().numpy()
        return [
            _Version(splices, row) for (_, splices), row in zip(proposals, chances, strict=True)
        ]

    def _sentences(self, requests: Sequence[Request]) -> list[_Sentence]:
        settings, vocabulary = self.model.settings, self.model.vocabulary
        any_word, sentences = self.model.reads_any_word, []
        for index, request in enumerate(requests):
            text, target = request.text, self.model.styles.index(request.to)
            tokens = tokenize(text)
            kept = protected(text, tokens, request.keep)
            context = vocabulary.encode(words(request.context)[-settings.max_tokens :])
            context += [SEPARATOR] if context else []
            for piece in pieces(text, tokens, settings.max_tokens, settings.split_sentences):
                # A model has no grounds to change a word that it cannot read.
                locked = [
                    token in kept
                    or not (token.word in vocabulary or (any_word and token.word.isalpha()))
                    for token in piece
                ]
                spelt = [token.word for token in piece]
                sentences.append(_Sentence(index, piece, locked, context, spelt, target))
        return sentences

    def _batches(self, sentences: list[_Sentence]) -> Iterator[tuple[list[int], Batch, Tensor]]:
        for rows in by_length([len(s.context) + len(s.words) for s in sentences], tokens=2048):
            group = [sentences[row] for row in rows]
            locked = pad([[True] * len(s.context) + s.locked for s in group], np.bool_)
            yield rows, self._batch([(s, s.words) for s in group]), locked.to(self.model.device)

    def _batch(self, rows: Sequence[tuple[_Sentence, list[str]]]) -> Batch:
        self.before_batch()
        encode = self.model.vocabulary.encode
        batch = Batch.of(
            [s.context + encode(spelt) for s, spelt in rows],
            [s.target for s, _ in rows],
            [len(s.context) for s, _ in rows],
        )
        return replace(batch, words=[spelt for _, spelt in rows]).to(self.model.device)


def _with_alternatives(request: Request, sentences: list[_Sentence]) -> Rewrite:
    """The n-th alternative takes each sentence's n-th, or its best where it has no more."""
    best = _assemble(request, sentences, [sentence.best for sentence in sentences])
    if request.n_best == 1:
        return best
    good = [
        [v for v in s.others if v.splices and v.chances.argmax() == s.target] for s in sentences
    ]
    found = {best.text: best}
    for rank in range(max(map(len, good), default=0)):
        versions = [
            v[rank] if rank < len(v) else s.best for s, v in zip(sentences, good, strict=True)
        ]
        other = _assemble(request, sentences, versions)
        found.setdefault(other.text, other)
    return replace(best, alternatives=list(found.values())[1 : request.n_best])


def _assemble(request: Request, sentences: list[_Sentence], versions: list[_Version]) -> Rewrite:
    text = request.text
    if not sentences:
        return Rewrite(text, text, request.to, "unchanged", 0.0, [])
    edits, chances = [], np.zeros_like(versions[0].chances)
    for sentence, version in zip(sentences, versions, strict=True):
        chances += len(sentence.words) * version.chances
        if version.splices:
            locked = {t for t, lock in zip(sentence.tokens, sentence.locked, strict=True) if lock}
            edits += render(text, sentence.tokens, version.splices, locked)
    target = sentences[0].target
    status: Any = "failed" if chances.argmax() != target else "rewritten" if edits else "unchanged"
    score = round(float(chances[target] / chances.sum()), 4)
    return Rewrite(text, apply_edits(text, edits), request.to, status, score, edits)
