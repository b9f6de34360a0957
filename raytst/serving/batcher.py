"""Share the model among the waiting requests, in short slices that run off the event loop.

A slice is a batch of whole small requests, or a part of one large one. The smallest go first, and
a large one gets at least every second slice.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from raytst.errors import UserError
from raytst.rewriter import Rewriter
from raytst.rewriter.records import Request, Sentence
from raytst.serving.call import Answer, Call, characters_of
from raytst.serving.config import ServeConfig

_SLICE_SECONDS = 0.2  # a shorter one costs large requests much of their rate
_LEAST_SLICE = 256  # characters: about five sentences, which cost little more than one
_MOST_SLICE = 32_768
_TRIAL_SECONDS = 1.0  # of the model's time, in which a request shows its rate
_GATHER = 0.004  # seconds of quiet after which a batch stops waiting for the rest of its crowd


class Overloaded(Exception):
    pass


class TooMuch(Exception):
    """The request could not finish in time, even with the model to itself."""


class Batcher:
    def __init__(
        self, config: ServeConfig, current: Callable[[], Rewriter], observe: Callable[[int], None]
    ) -> None:
        self._config, self._current, self._observe = config, current, observe
        self._calls: list[Call] = []  # oldest first
        self._running: list[Call] = []
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None
        self._arrived = asyncio.Event()
        self._crowd = 1  # how many callers were recently active at once
        self._room: float = _LEAST_SLICE  # characters in a slice
        self._timed: Rewriter | None = None  # the model that `_room` was found for

    async def submit(self, requests: Sequence[Request], explain: bool = False) -> Answer:
        call = Call(self._current(), requests, explain)
        for request in requests[:1]:
            call.rewriter._engine.check(request)
        waiting = [other for other in self._calls[1:] if other not in self._running]
        queued = sum(each.texts_left for each in (*waiting, call))
        if len(waiting) >= self._config.max_queued_requests or (
            waiting and queued > self._config.max_queued_texts and call.size > _LEAST_SLICE
        ):
            raise Overloaded
        self._calls.append(call)
        self._arrived.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await call.answer
        finally:  # also when its caller has left, or run out of time
            self._calls.remove(call)

    def _open(self) -> list[Call]:
        return [call for call in self._calls if not call.answer.done()]

    async def _work(self) -> None:
        loop, for_large = asyncio.get_running_loop(), False
        while calls := await self._gathered():
            self._running = calls = self._choose(calls, for_large)
            for_large = calls[0].left <= self._room
            begun = sum(call.texts_begun for call in calls)
            errors = await loop.run_in_executor(self._thread, self._run, calls)
            if begun := sum(call.texts_begun for call in calls) - begun:
                self._observe(begun)
            self._crowd, self._running = len(self._calls), []
            for call, error in zip(calls, errors, strict=True):
                self._settle(call, error)

    async def _gathered(self) -> list[Call]:
        """A small batch costs nearly as much as a full one, so wait while callers keep coming."""
        with contextlib.suppress(TimeoutError):
            while 0 < len(calls := self._open()) < self._crowd:
                if sum(call.left for call in calls) >= self._room:
                    break
                self._arrived.clear()
                async with asyncio.timeout(_GATHER * min(self._crowd, 4)):
                    await self._arrived.wait()
        return self._open()

    def _choose(self, calls: list[Call], for_large: bool) -> list[Call]:
        if calls[0].rewriter is not self._timed:
            self._timed, self._room = calls[0].rewriter, _LEAST_SLICE
        small = [call for call in calls if call.left <= self._room]
        large = [call for call in calls if call.left > self._room]
        if large and (for_large or not small):
            return [min(large, key=lambda call: (call.seconds >= _TRIAL_SECONDS, call.left))]
        chosen, room = [], self._room
        for call in small:
            if call.rewriter is small[0].rewriter and call.left <= room:
                chosen.append(call)
                room -= call.left
        return chosen

    def _settle(self, call: Call, error: Exception | None) -> None:
        if call.answer.done():
            return
        if error := error or self._too_much(call):
            call.answer.set_exception(error)
        elif not call.left:
            call.answer.set_result({"results": call.results, "model": call.rewriter.info["id"]})

    def _too_much(self, call: Call) -> TooMuch | None:
        """The margin for error shrinks as more of the request is measured."""
        if not (call.left and call.seconds):
            return None
        rate, limit = (call.size - call.left) / call.seconds, self._config.max_seconds
        if call.size / rate <= limit * (1 + _TRIAL_SECONDS / call.seconds):
            return None
        return TooMuch(
            f"the request would take about {call.size / rate:,.0f} s, over the limit of "
            f"{limit:g} s. Send up to {rate * limit / 2:,.0f} characters at a time"
        )

    def _run(self, calls: list[Call]) -> list[Exception | None]:
        """One slice, on the model's thread. If it fails, each call's part is tried alone."""
        started, parts = time.monotonic(), dict[Call, list[Sentence]]()

        def attempt(calls: list[Call]) -> int:
            for call in calls:
                parts[call] = parts[call] if call in parts else call.take(self._room)
            engine = calls[0].rewriter._engine
            worked = engine.mask_sentences([s for c in calls if c.explain for s in parts[c]])
            worked += engine.rewrite_sentences(
                [s for c in calls if not c.explain for s in parts[c]]
            )
            for call in calls:
                call.collect()
            return characters_of(worked)

        def alone(call: Call) -> Exception | None:
            try:
                attempt([call])
            except Exception as error:
                return _logged(error)
            return None

        try:
            worked = attempt(calls)
        except Exception as error:
            return list(map(alone, calls)) if len(calls) > 1 else [_logged(error)]
        seconds = time.monotonic() - started
        calls[0].seconds += seconds / len(calls)
        # Sentences that needed no work do not count, or the next hard ones would make a long slice.
        if worked >= self._room / 2 or seconds > _SLICE_SECONDS:
            fits = min(worked * _SLICE_SECONDS / seconds, 2 * self._room, _MOST_SLICE)
            self._room = max(_LEAST_SLICE, fits)
        return [None] * len(calls)


def _logged(error: Exception) -> Exception:
    if not isinstance(error, UserError):
        # Only the type is logged, since the message might quote the user's text.
        logging.getLogger("ray.serve").error("The model raised %s", type(error).__name__)
    return error
