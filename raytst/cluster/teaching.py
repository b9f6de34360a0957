"""A teacher rewrites a corpus on a pool of Ray Data actors."""

import json
import math
import pickle
import uuid
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from raytst.cluster.data import RayShards
from raytst.cluster.nodes import bring_up, check_gpus, check_shared, check_visible
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.console import note, progress_bars
from raytst.errors import RaytstError, UserError
from raytst.stages.shards import write_shard
from raytst.teaching.journal import Journal
from raytst.teaching.lesson import Lesson
from raytst.teaching.sources import Source
from raytst.teaching.teachers import ApiTeacher, ModelTeacher

_THREADS = 32  # requests that one actor keeps in flight, at most


class _Actor:
    """Answers go to the journal. Only a count, or an error, goes back to the driver."""

    def __init__(
        self, journal: Journal, teacher: ApiTeacher | ModelTeacher, device: Callable[[], str]
    ) -> None:
        self.journal, self.teacher, self.error = journal, teacher, b""
        if isinstance(teacher, ModelTeacher):
            teacher.device = device()

    def __call__(self, table: pa.Table) -> pa.Table:
        ((number, sources, missing),) = map(json.loads, table["batch"].to_pylist())
        try:
            if not self.error:
                self.journal.fill(number, [Source(*source) for source in sources], self.teacher)
        except RaytstError as error:
            self.error = pickle.dumps(type(error)(str(error)))
        return pa.table({"answered": [missing], "error": [self.error]})


def teach(lesson: Lesson, concurrency: int, address: str | None) -> None:
    """`concurrency` limits the requests in flight over the whole cluster."""
    if concurrency < 1:
        raise UserError(f"--concurrency must be at least 1, not {concurrency}")
    teacher, journal = lesson.teacher, lesson.journal
    total = sum(missing for *_, missing in lesson.unanswered())
    if total and isinstance(teacher, ApiTeacher):
        note(
            f"Sending {total:,} requests, {concurrency} at a time, to {teacher.model} at "
            f"{teacher.place}. Each holds text from the corpus, and may cost money."
        )
        # A wrong key or model shows at the first request, before Ray has started.
        number, sources, _ = next(lesson.unanswered())
        first = min({*range(len(sources))} - journal.answers(number).keys())
        journal.fill(number, sources[: first + 1], teacher)
        total -= 1
    if total:
        with connect(address):
            _on_actors(lesson, concurrency, total)


def _on_actors(lesson: Lesson, concurrency: int, total: int) -> None:
    teacher, journal = lesson.teacher, lesson.journal
    if isinstance(teacher, ApiTeacher):
        capacity = Capacity.of_cluster(max_gpus=0)
        actors = max(1, min(capacity.slots(), math.ceil(concurrency / _THREADS)))
        teacher = replace(teacher, concurrency=concurrency // actors)
    else:
        capacity = Capacity.of_cluster()
        actors = capacity.slots()
        capacity = bring_up(capacity, capacity.workers(None), least=1)
        check_gpus(capacity)
        check_visible(teacher.model)
    scratch = journal.table.parent / f".raytst-{uuid.uuid4().hex[:8]}"
    try:
        check_shared(scratch, capacity)
        batches = done = 0
        for batches, batch in enumerate(lesson.unanswered(), 1):
            write_shard(pa.table({"batch": [json.dumps(batch)]}), scratch / f"{batches:09}.parquet")
        shards = RayShards.read(scratch, capacity)
        results = shards.stream_through(_Actor, [journal, teacher], min(actors, batches), rows=1)
        with progress_bars() as show:
            for row in (row for table in results.tables() for row in table.to_pylist()):
                if row["error"]:
                    raise pickle.loads(row["error"])
                show("rewriting", done := done + row["answered"], total)
    finally:
        scratch.remove()
