"""Escalation in the endpoint: a request waits for the large model, and the small one works on."""

import asyncio
import time

from raytst.quality.base import Judge
from raytst.rewriter.assembly import rewritten_text
from raytst.rewriter.escalation import Escalation, falls_short, keep_better
from raytst.rewriter.records import Sentence, Version
from raytst.serving.batcher import Batcher
from raytst.serving.call import Call
from raytst.serving.config import ServeConfig

_JUDGED_TOGETHER = 8  # answers, between which other requests have their turn


class Escalator:
    def __init__(self, escalation: Escalation, batcher: Batcher, config: ServeConfig) -> None:
        self._escalation, self._batcher, self._config = escalation, batcher, config
        self._waiting = 0

    async def improve(self, call: Call, seconds_left: float) -> None:
        """Replace the call's results by better ones, with those answers that come in time."""
        # Ray lets a replica hold only so many requests. Most of that room is kept for the others.
        is_full = self._waiting >= max(1, self._config.max_queued_requests // 2)
        short = [s for _, sentences in call.short.values() for s in sentences if falls_short(s)]
        if is_full or not (short and (judge := call.engine.judge)):
            return
        self._waiting += 1
        try:
            seconds = min(self._config.teacher_seconds, seconds_left / 2)
            await self._judge(judge, await self._answers(short, seconds))
        finally:
            self._waiting -= 1

        def assemble() -> None:
            for index, text in call.short.items():
                call.results[index] = rewritten_text(*text).to_dict()

        await self._batcher.between_slices(assemble)

    async def _answers(
        self, sentences: list[Sentence], seconds: float
    ) -> list[tuple[Sentence, list[Version]]]:
        deadline = time.monotonic() + seconds
        asked = [asyncio.wrap_future(self._escalation.ask(s, deadline)) for s in sentences]
        try:
            done, _ = await asyncio.wait(asked, timeout=max(0, seconds))
        finally:  # what is not yet sent is never sent, also when the caller has left
            for answer in asked:
                answer.cancel()
        pairs = zip(sentences, asked, strict=True)
        return [(s, a.result()) for s, a in pairs if a in done and not a.exception()]

    async def _judge(self, judge: Judge, answers: list[tuple[Sentence, list[Version]]]) -> None:
        for start in range(0, len(answers), _JUDGED_TOGETHER):
            sentences, versions = zip(*answers[start : start + _JUDGED_TOGETHER], strict=True)
            await self._batcher.between_slices(keep_better, judge, sentences, list(versions))
