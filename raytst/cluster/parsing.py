"""Parse a large corpus with Ray Data, and keep its rows on the cluster, away from the driver."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa
import ray.data

from raytst.cluster.data import RayShards
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.console import note
from raytst.corpus.corpus import Corpus
from raytst.corpus.parsing import TABLE_ROWS, Part, failed_parts, parse_numbered, size_of
from raytst.corpus.spool import Each, FileSpool, Merged, Spool
from raytst.storage import Location
from raytst.tables.table import kind_of

LEAST_BYTES = 16 << 20  # a smaller corpus is parsed sooner than Ray's tasks start
_TASKS_A_CPU = 8


@contextlib.contextmanager
def parsed_on_ray(corpus: Corpus, address: str | None) -> Iterator[None]:
    """Ray is started only when a large corpus is first read, so that other errors show at once."""
    with contextlib.ExitStack() as stack:

        def parse(parts: Sequence[Part]) -> Spool:
            sizes = {file: size_of(file) for file in {part.file for part in parts}}
            # A lone text file has one part, and a worker would parse it no sooner.
            can_share = len(parts) > 1 or any(kind_of(file) == "parquet" for file in sizes)
            if not can_share or sum(size or 0 for size in sizes.values()) < LEAST_BYTES:
                return FileSpool(parts)
            stack.enter_context(connect(address))
            return _parsed_by_workers(parts, sizes)

        corpus.parser = parse
        yield


@dataclass(frozen=True)
class RaySpool:
    """A `Spool` in Ray's object store, which spills to the nodes' disks."""

    blocks: RayShards

    def __iter__(self) -> Iterator[pa.Table]:
        dataset = self.blocks.dataset
        yield from dataset.iter_batches(batch_size=TABLE_ROWS, batch_format="pyarrow")

    def map_reduce(
        self, each: Callable[[pa.Table], Each], merge: Callable[[Iterator[Each]], Merged]
    ) -> Merged:
        """`each` runs in Ray Data's tasks, and `merge` in one more task, which they stream to."""

        # It is defined here to be sent whole: a worker that imported this module would load torch.
        def pickled(table: pa.Table) -> Iterator[pa.Table]:
            yield pa.table({"result": pa.array([pickle.dumps(each(table))], pa.large_binary())})

        blocks = replace(self.blocks, capacity=Capacity.of_cluster())  # nodes may have joined
        return cast(Merged, ray.get(_merged.remote(blocks.map_on_present(pickled).dataset, merge)))


@ray.remote(num_cpus=0)  # the tasks that it waits for may need every CPU
def _merged(results: ray.data.Dataset, merge: Callable[[Iterator[Any]], Any]) -> Any:
    tables: Iterable[pa.Table] = results.iter_batches(batch_size=None, batch_format="pyarrow")
    return merge(pickle.loads(cell.as_buffer()) for table in tables for cell in table["result"])


def _parsed_by_workers(parts: Sequence[Part], sizes: Mapping[Location, int | None]) -> Spool:
    note(f"Reading the corpus with Ray Data, in {len(parts):,} part{'s' * (len(parts) > 1)}")
    capacity = Capacity.of_cluster()
    a_task = 1 + len(parts) // (_TASKS_A_CPU * max(1, capacity.cpus))
    numbers = RayShards.numbers(len(parts), capacity, a_task)
    spool = RaySpool(numbers.map_on_present(parse_numbered, parts, sizes).kept())
    if not (failed := spool.map_reduce(failed_parts, lambda lists: next(filter(None, lists), []))):
        return spool
    part = parts[failed[0]]
    for _ in part.tables():  # this raises the error, if the fault is in the file
        pass
    note(
        f"{part.file}: a worker cannot read it, so the driver reads the whole corpus. "
        "It is quicker on storage that all nodes share."
    )
    return FileSpool(parts)
