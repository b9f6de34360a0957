"""A teacher rewrites, and a judge reads the rewrites, each on a pool of Ray Data actors."""

import json
import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from raytst.cluster.data import RayShards
from raytst.cluster.nodes import bring_up, check_gpus, check_shared, check_visible
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.console import note, progress_bars
from raytst.errors import RaytstError, UserError
from raytst.stages.shards import write_shard
from raytst.teaching.journal import Batch, Journal
from raytst.teaching.judging import check_judge, judge_for
from raytst.teaching.lesson import Lesson
from raytst.teaching.sources import Source
from raytst.teaching.teachers import ApiTeacher, Judge, ModelTeacher, Teacher

_THREADS = 32  # requests that one actor keeps in flight, at most

Batches = Callable[[], Iterator[Batch]]


class _Actor:
    """Answers go to the journal. Only a count, or an error, goes back to the driver."""

    def __init__(self, journal: Journal, teacher: Teacher, device: Callable[[], str]) -> None:
        self.journal, self.teacher, self.error = journal, teacher, b""
        if not isinstance(teacher, ApiTeacher):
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
    if lesson.min_quality:
        check_judge(lesson)
    total = _missing(journal, lesson.batches)
    if total and isinstance(teacher, ApiTeacher):
        note(
            f"Sending {total:,} requests, {concurrency} at a time, to {teacher.model} at "
            f"{teacher.place}. Each holds text from the corpus, and may cost money."
        )
        # A wrong key or model shows at the first request, before Ray has started.
        number, sources, _ = next(journal.unanswered(lesson.batches()))
        first = min({*range(len(sources))} - journal.answers(number).keys())
        journal.fill(number, sources[: first + 1], teacher)
        total -= 1
        teacher = replace(teacher, concurrency=concurrency)
    if total or lesson.min_quality:
        with connect(address):
            answer(teacher, journal, lesson.batches, Capacity.of_cluster())
            if lesson.min_quality:
                answer(judge_for(lesson), lesson.verdicts, lesson.answered, Capacity.of_cluster())


def _missing(journal: Journal, batches: Batches) -> int:
    return sum(missing for *_, missing in journal.unanswered(batches()))


def answer(teacher: Teacher, journal: Journal, batches: Batches, capacity: Capacity) -> None:
    """Have actors put into the journal whatever it lacks."""
    if not (total := _missing(journal, batches)):
        return
    if isinstance(teacher, ApiTeacher):
        capacity = capacity.with_gpus(0)
        actors = max(1, min(capacity.slots(), math.ceil(teacher.concurrency / _THREADS)))
        teacher = replace(teacher, concurrency=teacher.concurrency // actors)
    else:
        actors = capacity.slots()
        capacity = bring_up(capacity, capacity.workers(None), least=1)
        check_gpus(capacity)
    if isinstance(teacher, ModelTeacher):
        check_visible(teacher.model)
    scratch = journal.folder / ".batches"
    try:
        scratch.remove()  # a killed command's
        journal.folder.make_folder()
        check_shared(scratch, capacity)
        count = done = 0
        for count, batch in enumerate(journal.unanswered(batches()), 1):
            write_shard(pa.table({"batch": [json.dumps(batch)]}), scratch / f"{count:09}.parquet")
        shards = RayShards.read(scratch, capacity)
        results = shards.stream_through(_Actor, [journal, teacher], min(actors, count), rows=1)
        label = "judging" if isinstance(teacher, Judge) else "rewriting"
        if not isinstance(teacher, ApiTeacher):
            note(f"{label.capitalize()} {total:,} sentences")
        with progress_bars() as show:
            show(label, 0, total)
            for row in (row for table in results.tables() for row in table.to_pylist()):
                if row["error"]:
                    raise pickle.loads(row["error"])
                show(label, done := done + row["answered"], total)
    finally:
        scratch.remove()
