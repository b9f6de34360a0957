"""Share the model among the waiting requests, in short slices that run off the event loop.

A slice is a batch of whole small requests, or a part of one large one. The smallest go first, and
a large one gets at least every second slice.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from raytst.errors import UserError
from raytst.rewriter.engine import Engine
from raytst.rewriter.records import Sentence
from raytst.serving.call import Answer, Call, characters_of
from raytst.serving.config import ServeConfig

_SLICE_SECONDS = 0.2  # shorter slices would slow large requests down
_MIN_SLICE = 256  # characters: about five sentences, which cost little more than one
_MAX_SLICE = 32_768
_MEASURE_SECONDS = 1.0  # of the model's time, after which a request's rate is known
_GATHER_SECONDS = 0.004  # without a new request, after which a batch starts


class Overloaded(Exception):
    pass


class TooSlow(Exception):
    """The request could not finish in time, even with the model to itself."""


class Batcher:
    def __init__(self, config: ServeConfig, observe: Callable[[int], None]) -> None:
        """`observe` is told the number of texts in each batch."""
        self._config, self._observe = config, observe
        self._calls: list[Call] = []  # oldest first
        self._running: list[Call] = []
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None
        self._arrived = asyncio.Event()
        self._recent_callers = 1  # how many callers were recently active at once
        self._slice_size: float = _MIN_SLICE  # characters in a slice
        self._timed_engine: Engine | None = None  # the one that the slice size was measured on

    async def between_slices(self, work: Callable[..., None], *arguments: object) -> None:
        """Do a short piece of other work on the model's thread."""
        await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def submit(self, call: Call) -> Answer:
        waiting = [other for other in self._calls[1:] if other not in self._running]
        queued = sum(each.texts_left for each in (*waiting, call))
        if len(waiting) >= self._config.max_queued_requests or (
            waiting and queued > self._config.max_queued_texts and call.size > _MIN_SLICE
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
            for_large = calls[0].left <= self._slice_size
            begun = sum(call.texts_begun for call in calls)
            errors = await loop.run_in_executor(self._thread, self._run, calls)
            if begun := sum(call.texts_begun for call in calls) - begun:
                self._observe(begun)
            self._recent_callers, self._running = len(self._calls), []
            for call, error in zip(calls, errors, strict=True):
                self._settle(call, error)

    async def _gathered(self) -> list[Call]:
        """A small batch costs nearly as much as a full one, so wait while callers keep coming."""
        with contextlib.suppress(TimeoutError):
            while 0 < len(calls := self._open()) < self._recent_callers:
                if sum(call.left for call in calls) >= self._slice_size:
                    break
                self._arrived.clear()
                async with asyncio.timeout(_GATHER_SECONDS * min(self._recent_callers, 4)):
                    await self._arrived.wait()
        return self._open()

    def _choose(self, calls: list[Call], for_large: bool) -> list[Call]:
        if calls[0].engine is not self._timed_engine:
            self._timed_engine, self._slice_size = calls[0].engine, _MIN_SLICE
        small = [call for call in calls if call.left <= self._slice_size]
        large = [call for call in calls if call.left > self._slice_size]
        if large and (for_large or not small):
            return [min(large, key=lambda call: (call.seconds >= _MEASURE_SECONDS, call.left))]
        chosen, room = [], self._slice_size
        for call in small:
            if call.engine is small[0].engine and call.left <= room:
                chosen.append(call)
                room -= call.left
        return chosen

    def _settle(self, call: Call, error: Exception | None) -> None:
        if call.answer.done():
            return
        if error := error or self._too_slow(call):
            call.answer.set_exception(error)
        elif not call.left:
            call.answer.set_result({"results": call.results, "model": call.engine.info["id"]})

    def _too_slow(self, call: Call) -> TooSlow | None:
        """The margin for error shrinks as more of the request is measured."""
        if not (call.left and call.seconds):
            return None
        rate, limit = (call.size - call.left) / call.seconds, self._config.max_seconds
        if call.size / rate <= limit * (1 + _MEASURE_SECONDS / call.seconds):
            return None
        return TooSlow(
            f"the request would take about {call.size / rate:,.0f} s, over the limit of "
            f"{limit:g} s. Send up to {rate * limit / 2:,.0f} characters at a time"
        )

    def _run(self, calls: list[Call]) -> list[Exception | None]:
        """One slice, on the model's thread. If it fails, each call's part is tried alone."""
        started, parts = time.monotonic(), dict[Call, list[Sentence]]()

        def attempt(calls: list[Call]) -> int:
            for call in calls:
                parts[call] = parts[call] if call in parts else call.take(self._slice_size)
            engine = calls[0].engine
            worked = engine.mask_sentences([s for c in calls if c.masks for s in parts[c]])
            worked += engine.rewrite_sentences([s for c in calls if not c.masks for s in parts[c]])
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
        # Sentences that needed no work are not counted, as they would make the model seem faster.
        if worked >= self._slice_size / 2 or seconds > _SLICE_SECONDS:
            fits = min(worked * _SLICE_SECONDS / seconds, 2 * self._slice_size, _MAX_SLICE)
            self._slice_size = max(_MIN_SLICE, fits)
        return [None] * len(calls)


def _logged(error: Exception) -> Exception:
    if not isinstance(error, UserError):
        # Only the type is logged, since the message might quote the user's text.
        logging.getLogger("ray.serve").error("The model raised %s", type(error).__name__)
    return error
