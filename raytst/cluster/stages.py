"""Build the stages that a run lacks: on the driver with Ray Data, or as tasks side by side."""

import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import ray
import torch

from raytst.cluster.data import RayShards
from raytst.cluster.nodes import bring_up, check_gpus, check_visible, own_device
from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity
from raytst.console import note, progress_bars
from raytst.errors import RaytstError
from raytst.evaluation.models import warn_if_guessing
from raytst.memory import keep_freed_memory
from raytst.runs.teacher import ModelTeacher
from raytst.stages.base import DriverStage, Stage, Store, TaskStage
from raytst.stages.shards import write_shard
from raytst.storage import Location

_BATCH_ROWS = 128  # that an actor takes at once
_ERROR = "raytst_error"


def _build(stage: TaskStage, store: Store) -> None:
    torch.set_num_threads(1)  # so that the result is the same on any cluster
    keep_freed_memory()
    store.add(stage, partial(stage.build, store, device=own_device()))


# Inside a Tune trial, any other strategy would confine a task to the trial's empty placement group.
_on_cpu = ray.remote(num_cpus=1, scheduling_strategy="DEFAULT")(_build)
# Only the end of its process gives a task's GPU memory back.
_on_gpu = ray.remote(num_cpus=1, num_gpus=0.25, scheduling_strategy="DEFAULT", max_calls=1)(_build)


@dataclass(frozen=True)
class RayCluster:
    """The `Cluster` that a stage is given."""

    capacity: Capacity
    store: Store
    train: Callable[[str, Mapping[str, Any], str], Location]

    def read(self, folder: Location) -> RayShards:
        return RayShards.read(folder, self.capacity)

    def teacher(self, model: Location) -> ModelTeacher:
        check_visible(model)
        return ModelTeacher(model)

    def run_actors(
        self, label: str, table: pa.Table, actor: type, *arguments: Any, actors: int | None = None
    ) -> Iterator[pa.Table]:
        if not len(table):
            return
        capacity = self.capacity.with_gpus(0) if actors else self.capacity
        scratch = self.store.folder / f"batches-{uuid.uuid4().hex[:8]}"
        starts = range(0, len(table), _BATCH_ROWS)
        if not actors:
            note(f"{label.capitalize()} {len(table):,} sentences")
            capacity = check_gpus(bring_up(capacity, capacity.workers(None), least=1))
        try:
            for start in starts:
                write_shard(table.slice(start, _BATCH_ROWS), scratch / f"{start:012}.parquet")
            size, done = min(actors or capacity.slots(), len(starts)), 0
            batches = RayShards.read(scratch, capacity)
            results = batches.stream_through(_Guarded, [actor, arguments], size, _BATCH_ROWS)
            with progress_bars() as show:
                show(label, 0, len(table))
                for result in results.tables():
                    if _ERROR in result.column_names:
                        raise pickle.loads(result[_ERROR][0].as_py())
                    show(label, done := done + len(result), len(table))
                    yield result
        finally:
            scratch.remove()


class _Guarded:
    """An actor whose own errors reach the driver as data, so Ray neither retries nor logs them."""

    def __init__(self, actor: type, arguments: Sequence[Any], device: Callable[[], str]) -> None:
        self._actor, self._error = actor(*arguments, device), b""

    def __call__(self, table: pa.Table) -> pa.Table:
        try:
            if not self._error:
                return self._actor(table)
        except RaytstError as error:
            self._error = pickle.dumps(type(error)(str(error)))
        return pa.table({_ERROR: [self._error]})


def _no_training(method: str, settings: Mapping[str, Any], name: str) -> Location:
    raise RaytstError(f"{name} cannot be trained here")


def prepare(
    named: Iterable[dict[str, Stage]],
    store: Store,
    capacity: Capacity,
    train: Callable[[str, Mapping[str, Any], str], Location] = _no_training,
) -> None:
    """`named` holds each model's stages, with all that they need."""
    cluster = RayCluster(capacity, store, train)
    todo = {stage.key: (name, stage) for stages in named for name, stage in stages.items()}
    while todo := {key: entry for key, entry in todo.items() if not store.has(entry[1])}:
        ready = [entry for entry in todo.values() if all(map(store.has, entry[1].needs))]
        assert ready, f"one of {list(todo)} needs a stage that is not declared"
        tasks: dict[str, TaskStage] = {}
        seen = Counter[str]()
        for name, stage in ready:
            if isinstance(stage, TaskStage):
                seen[name] += 1
                tasks[f"{name} {seen[name]}" if name in tasks else name] = stage
            if isinstance(stage, DriverStage):
                store.add(stage, partial(stage.build, store, cluster=cluster))
        if tasks := {name: stage for name, stage in tasks.items() if not store.has(stage)}:
            _side_by_side(tasks, store, capacity)


def _side_by_side(tasks: dict[str, TaskStage], store: Store, capacity: Capacity) -> None:
    note(f"Preparing: {', '.join(tasks)}")
    with watching({label: store.folder / stage.key for label, stage in tasks.items()}):
        task = _on_gpu if capacity.gpus else _on_cpu
        ray.get([task.remote(stage, store) for stage in tasks.values()])
    scores = {label: store.facts(stage).get("accuracy") for label, stage in tasks.items()}
    if scored := [f"{label} {score:.1f}%" for label, score in scores.items() if score]:
        note(f"Dev accuracy: {', '.join(scored)}")
    if scores.get("dev classifier"):
        warn_if_guessing(scores["dev classifier"] or 0, len(store.styles))
