"""Work on shards with Ray Data: functions as tasks, and models in a pool of actors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa
import ray.data
import torch

from raytst.cluster.nodes import own_device
from raytst.cluster.resources import Capacity
from raytst.stages import shards
from raytst.storage import Location

_ROWS_AN_ACTOR = 40_000  # fewer are done before another actor has started
# A CPU idles between two tasks, so each takes several shards once there are enough to go round.
_SHARDS_A_TASK, _TASKS_A_CPU = 4, 8


@dataclass(frozen=True)
class RayShards:
    """The `Shards` that a stage is given."""

    dataset: ray.data.Dataset
    capacity: Capacity

    @classmethod
    def numbers(cls, count: int, capacity: Capacity, a_block: int = 1) -> Self:
        """In the column `id`. What is made of them stays in their order."""
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_options.preserve_order = True
        return cls(ray.data.range(count, override_num_blocks=-(-count // a_block)), capacity)

    @classmethod
    def read(cls, folder: Location, capacity: Capacity) -> Self:
        """`read_parquet` would pack small files into one task, and leave the other CPUs idle."""
        files = shards.shards_of(folder)
        a_task = min(_SHARDS_A_TASK, 1 + len(files) // (_TASKS_A_CPU * max(1, capacity.cpus)))
        return cls.numbers(len(files), capacity, a_task).map(shards.read_numbered, files)

    def map(self, function: Callable[..., pa.Table], *arguments: Any) -> Self:
        return self._mapped(function, fn_args=arguments, batch_size=None)  # whole blocks

    def map_on_present(self, function: Callable[..., Iterable[pa.Table]], *arguments: Any) -> Self:
        """With no more tasks at once than fit now, so that the autoscaler starts no node."""
        room = max(1, sum(node.cpus for node in self.capacity.present))
        return self._mapped(
            function, fn_args=arguments, batch_size=None, compute=ray.data.TaskPoolStrategy(room)
        )

    def feed(self, actor: type, *arguments: Any) -> None:
        kept = self.kept()
        most = -(-kept.dataset.count() // _ROWS_AN_ACTOR)
        if most > 1 or self.capacity.gpus:
            kept.stream_through(actor, arguments, most, shards.SHARD_ROWS // 2).kept()
        else:  # the tasks' processes have imported torch for earlier stages
            kept.map(_fed_once, actor, arguments).kept()

    def stream_through(self, actor: type, arguments: Iterable[Any], most: int, rows: int) -> Self:
        """Actors reserve half a CPU: with whole ones, a full pool leaves none to read or write."""
        capacity = self.capacity
        size = max(1, min(most, capacity.slots()))
        ready = max(1, min(size, capacity.slots(now=True)))
        return self._mapped(
            actor,
            fn_constructor_args=[*arguments, own_device],
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=size, initial_size=ready),
            batch_size=rows,
            num_cpus=0.5 if capacity.cpus > 1 else 0,
            num_gpus=min(1, capacity.gpus),
            max_restarts=0 if capacity.is_one_machine else -1,  # for nodes that are lost
        )

    def kept(self) -> Self:
        return replace(self, dataset=self.dataset.materialize())

    def tables(self) -> Iterable[pa.Table]:
        return self.dataset.iter_batches(batch_size=None, batch_format="pyarrow")

    def write(self, folder: Location) -> None:
        self.dataset.write_parquet(folder.path, filesystem=folder.filesystem, try_create_dir=False)

    def _mapped(self, function: Any, **options: Any) -> Self:
        mapped = self.dataset.map_batches(function, batch_format="pyarrow", **options)
        return replace(self, dataset=mapped)


def _fed_once(table: pa.Table, actor: type, arguments: Iterable[Any]) -> pa.Table:
    torch.set_num_threads(1)
    return actor(*arguments, own_device)(table) if len(table) else table
