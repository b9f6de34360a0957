"""One HTTP request's texts, on their way through the model a few sentences at a time."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any

from raytst.rewriter.assembly import masked_text, rewritten_text
from raytst.rewriter.engine import Engine
from raytst.rewriter.escalation import falls_short
from raytst.rewriter.records import Request, Sentence

_TEXT_UNIT = 200  # characters: a longer text counts as several in the queue

Answer = dict[str, Any]


class Call:
    """A call keeps its engine, so that a rollout cannot mix two models in one answer."""

    def __init__(
        self, engine: Engine, requests: Sequence[Request], masks: bool, escalates: bool
    ) -> None:
        self.engine, self.masks, self.escalates = engine, masks, escalates and not masks
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.size = self.left = sum(1 + len(request.text) for request in requests)  # characters
        self.seconds = 0.0  # the model's time that was spent on it
        self.results: list[dict[str, Any]] = []
        # The texts with a sentence that a teacher might improve, by their place in `results`.
        self.short: dict[int, tuple[Request, list[Sentence]]] = {}
        self._units = sum(1 + len(request.text) // _TEXT_UNIT for request in requests)
        self._unread = deque(requests)
        self._begun: deque[tuple[Request, list[Sentence]]] = deque()
        self._pending: deque[Sentence] = deque()  # of the last text that was begun

    @property
    def texts_left(self) -> float:
        return self._units * self.left / max(1, self.size)

    @property
    def texts_begun(self) -> int:
        return len(self.results) + len(self._begun)

    def take(self, characters: float) -> list[Sentence]:
        """The next sentences. A text is split only when its turn comes, which bounds the memory."""
        taken, until = [], max(0, self.left - characters)
        while self.left > until:
            if self._pending:
                taken.append(self._pending.popleft())
                self.left -= len(taken[-1].segment.text)
            else:
                request = self._unread.popleft()
                self._pending += self.engine.sentences(request)
                self._begun.append((request, list(self._pending)))
                self.left -= 1 + len(request.text) - characters_of(self._pending)
        return taken

    def collect(self) -> None:
        """Assemble the texts whose sentences have all been through the model."""
        while len(self._begun) > bool(self._pending):
            text = self._begun.popleft()
            result = masked_text(*text) if self.masks else rewritten_text(*text).to_dict()
            if self.escalates and any(map(falls_short, text[1])):
                self.short[len(self.results)] = text
            self.results.append(result)


def characters_of(sentences: Sequence[Sentence]) -> int:
    return sum(len(sentence.segment.text) for sentence in sentences)
