"""Rewrite a file on a pool of Ray Data actors, keeping its rows in order."""

import contextlib
import json
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa
import ray.data

from raytst.cluster.data import RayShards
from raytst.cluster.nodes import bring_up, check_gpus, check_shared, check_visible
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.files.inputs import Input, Record
from raytst.files.transfer import Results, Task
from raytst.rewriter import Rewrite, Rewriter
from raytst.stages.shards import write_shard
from raytst.storage import Location

_IN_FLIGHT = 64 << 20  # bytes of blocks that may wait for the writer


class _Actor:
    """Rows travel as JSON, which unlike Arrow's strings can hold any Python string.

    Only the driver asks a teacher, so that it alone holds the key and counts the requests.
    """

    def __init__(self, task: Task, escalates: bool, device: Callable[[], str]) -> None:
        self.task, self.escalates, self.rewriter = task, escalates, task.load(device())

    def __call__(self, table: pa.Table) -> pa.Table:
        texts, contexts = zip(*map(json.loads, table["row"].to_pylist()), strict=True)
        if self.escalates:
            rows = zip(texts, contexts, strict=True)
            attempts = self.rewriter.attempt([self.task.request(self.rewriter, *r) for r in rows])
            return pa.table({"row": list(map(pickle.dumps, attempts))})
        rewrites = self.task.apply(self.rewriter, list(texts), list(contexts))
        return pa.table({"row": [json.dumps(rewrite.to_dict()) for rewrite in rewrites]})


@contextlib.contextmanager
def rewrite_on_ray(
    task: Task,
    rewriter: Rewriter,
    source: Input,
    output: Location | None,
    workers: int,
    address: str | None,
) -> Iterator[Results]:
    """The texts go to the actors as shards. Their rows' other cells wait on the driver's disk."""
    with connect(address), tempfile.TemporaryFile() as spool:
        capacity = Capacity.of_cluster()
        capacity = bring_up(capacity, capacity.workers(workers), least=1)
        capacity = check_gpus(capacity)
        check_visible(task.model)
        local = Location.of(tempfile.gettempdir())
        beside = output.parent if output else local if capacity.is_one_machine else task.model
        scratch = beside / f".raytst-{uuid.uuid4().hex[:8]}"
        check_shared(scratch, capacity)
        try:
            chunks = 0
            for chunks, chunk in enumerate(source.chunks(), 1):
                rows = [json.dumps([record.text, record.context]) for record in chunk]
                write_shard(pa.table({"row": rows}), scratch / f"{chunks:09}.parquet")
                pickle.dump(chunk, spool)
            rewrites = _rewrites(task, rewriter, scratch, capacity, workers) if chunks else ()
            yield zip(_replay(spool, chunks), rewrites, strict=True)
        finally:
            scratch.remove()


def _replay(spool: IO[bytes], chunks: int) -> Iterator[Record]:
    spool.seek(0)
    for _ in range(chunks):
        yield from pickle.load(spool)


def _rewrites(
    task: Task, rewriter: Rewriter, shards: Location, capacity: Capacity, workers: int
) -> Iterator[Rewrite]:
    rows = RayShards.read(shards, capacity)
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=_IN_FLIGHT)
    rows.dataset.context.execution_options.resource_limits = limits
    alone = replace(task, teacher=None, teacher_model=None, max_requests=None)
    for table in rows.stream_through(_Actor, [alone, bool(task.teacher)], workers, 1024).tables():
        results = table["row"].to_pylist()
        if task.teacher:
            yield from rewriter.finish(list(map(pickle.loads, results)))
        else:
            yield from (Rewrite.from_dict(json.loads(row)) for row in results)
