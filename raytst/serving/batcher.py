"""Gather waiting requests into one batch, and run the model off the event loop."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from raytst.errors import UserError
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Request
from raytst.serving.config import ServeConfig

_BATCH_TEXTS = 512
_TEXT_UNIT = 200  # characters: a longer text counts as several in the queue
_GATHER = 0.004  # seconds of quiet after which a batch stops waiting for the rest of its crowd

Answer = dict[str, Any]


class Overloaded(Exception):
    pass


class _Abandoned(Exception):
    """Every caller of a batch has left, or run out of time."""


@dataclass
class _Call:
    requests: Sequence[Request]
    explain: bool
    size: int
    answer: "asyncio.Future[Answer]"


class Batcher:
    def __init__(
        self, config: ServeConfig, current: Callable[[], Rewriter], observe: Callable[[int], None]
    ) -> None:
        self._config, self._current, self._observe = config, current, observe
        self._waiting: deque[_Call] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None
        self._crowd = 1  # how many callers were recently active at once

    async def submit(self, requests: Sequence[Request], explain: bool = False) -> Answer:
        size = sum(1 + len(request.text) // _TEXT_UNIT for request in requests)
        queued = sum(call.size for call in self._waiting)
        full = len(self._waiting) >= self._config.max_queued_requests
        if full or (self._waiting and queued + size > self._config.max_queued_texts):
            raise Overloaded
        call = _Call(requests, explain, size, asyncio.get_running_loop().create_future())
        self._waiting.append(call)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await call.answer

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._gather()
            calls: list[_Call] = []
            size = 0
            while self._waiting and (not calls or size + self._waiting[0].size <= _BATCH_TEXTS):
                call = self._waiting.popleft()
                if not call.answer.done():  # its caller may have left, or run out of time
                    calls.append(call)
                    size += call.size
            if not calls:
                continue
            self._observe(sum(len(call.requests) for call in calls))
            outcomes = await loop.run_in_executor(self._thread, _answer, self._current(), calls)
            self._crowd = len(calls) + len(self._waiting)
            for call, outcome in zip(calls, outcomes, strict=True):
                if not call.answer.done():
                    failed = isinstance(outcome, Exception)
                    (call.answer.set_exception if failed else call.answer.set_result)(outcome)

    async def _gather(self) -> None:
        """A small batch costs nearly as much as a full one, so wait while callers keep coming."""
        seen = 0
        while seen < len(self._waiting) < self._crowd:
            if sum(call.size for call in self._waiting) >= _BATCH_TEXTS / 8:
                return
            seen = len(self._waiting)
            await asyncio.sleep(_GATHER * min(self._crowd, 4))


def _answer(rewriter: Rewriter, calls: list[_Call]) -> list[Any]:
    """An answer or an exception for each call. If a batch fails, each call is tried alone."""

    def still_wanted() -> None:
        if all(call.answer.done() for call in calls):
            raise _Abandoned

    engine, model = replace(rewriter._engine, before_batch=still_wanted), rewriter.info["id"]
    try:
        for call in calls:
            for request in call.requests[:1]:
                engine.check(request)
        shared = [request for call in calls if not call.explain for request in call.requests]
        rewrites = iter(engine.rewrite(shared))
        return [
            {
                "results": engine.mask(call.requests)
                if call.explain
                else [next(rewrites).to_dict() for _ in call.requests],
                "model": model,
            }
            for call in calls
        ]
    except Exception as error:
        if len(calls) > 1:
            return [_answer(rewriter, [call])[0] for call in calls]
        if not isinstance(error, UserError | _Abandoned):
            # Only the type is logged, since the message might quote the user's text.
            logging.getLogger("ray.serve").error("The model raised %s", type(error).__name__)
        return [error]
