"""Build the stages that a run lacks: on the driver with Ray Data, or as tasks side by side."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from types import SimpleNamespace

import ray
import torch

from raytst.cluster.data import RayShards
from raytst.cluster.nodes import own_device
from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity
from raytst.console import note
from raytst.evaluation.judges import warn_if_guessing
from raytst.memory import keep_freed_memory
from raytst.stages.base import DriverStage, Stage, Store, TaskStage


def _build(stage: TaskStage, store: Store) -> None:
    torch.set_num_threads(1)  # so that the result is the same on any cluster
    keep_freed_memory()
    store.add(stage, partial(stage.build, store, device=own_device()))


# Inside a Tune trial, any other strategy would confine a task to the trial's empty placement group.
_on_cpu = ray.remote(num_cpus=1, scheduling_strategy="DEFAULT")(_build)
# Only the end of its process gives a task's GPU memory back.
_on_gpu = ray.remote(num_cpus=1, num_gpus=0.25, scheduling_strategy="DEFAULT", max_calls=1)(_build)


def prepare(named: Iterable[dict[str, Stage]], store: Store, capacity: Capacity) -> None:
    """`named` holds each model's stages, with all that they need."""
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
                cluster = SimpleNamespace(read=partial(RayShards.read, capacity=capacity))
                store.add(stage, partial(stage.build, store, cluster=cluster))
        if tasks:
            _side_by_side(tasks, store, capacity)


def _side_by_side(tasks: dict[str, TaskStage], store: Store, capacity: Capacity) -> None:
    note(f"Training {len(tasks)} small models side by side")
    with watching({label: store.folder / stage.key for label, stage in tasks.items()}):
        task = _on_gpu if capacity.gpus else _on_cpu
        ray.get([task.remote(stage, store) for stage in tasks.values()])
    scores = {label: store.facts(stage).get("accuracy") for label, stage in tasks.items()}
    if scored := [f"{label} {score:.1f}%" for label, score in scores.items() if score]:
        note(f"Dev accuracy: {', '.join(scored)}")
    if scores.get("judge"):
        warn_if_guessing(scores["judge"] or 0, len(store.styles))
