"""Fit the work to the cluster, and refuse at once what it can never do."""

import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raytst.console import note
from raytst.errors import UserError
from raytst.storage import Location

_USUAL_WORKERS = 4  # more would each get too small a share of a default batch
_UNBOUNDED = 1000  # nodes, where the autoscaler has no limit


@dataclass(frozen=True)
class Capacity:
    """The CPUs and GPUs of each node: those there now, and all that there can be."""

    present: list[tuple[int, int]]
    possible: list[tuple[int, int]]

    @classmethod
    def of_cluster(cls) -> "Capacity":
        def shape(resources: Any) -> tuple[int, int]:
            return int(resources.get("CPU", 0)), int(resources.get("GPU", 0))

        present = [shape(node["Resources"]) for node in ray.nodes() if node["Alive"]]
        config = state.get_cluster_config()
        possible = [
            shape(group.resources)
            for group in (config.node_group_configs if config else ())
            for _ in range(_UNBOUNDED if group.max_count < 0 else min(group.max_count, _UNBOUNDED))
        ]
        # Nodes that are there count even if the autoscaler does not describe them.
        spare = list(possible)
        for node in present:
            spare.remove(node) if node in spare else possible.append(node)
        return cls(present, possible)

    @property
    def is_one_machine(self) -> bool:
        return len(self.possible) == 1

    @property
    def has_gpus(self) -> bool:
        return any(gpus for _, gpus in self.possible)

    def slots(self, now: bool = False) -> int:
        """How many workers fit: one to a GPU where there can be any, and else one to a CPU."""
        nodes = self.present if now else self.possible
        return sum(min(cpus, gpus) if self.has_gpus else cpus for cpus, gpus in nodes)

    def workers(self, asked: int | None) -> int:
        if asked is not None and asked < 1:
            raise UserError(f"--workers must be at least 1, not {asked}")
        count = asked or max(1, min(self.slots(), _USUAL_WORKERS))
        if count > self.slots():
            cpus, gpus = (sum(node[index] for node in self.possible) for index in (0, 1))
            raise UserError(
                f"{count} workers need {count} {'GPUs and CPUs' if self.has_gpus else 'CPUs'}, "
                f"and this cluster can have at most {cpus} CPUs and {gpus} GPUs. "
                + (f"Use --workers {self.slots()}, or add nodes." if self.slots() else "Add nodes.")
            )
        if count > self.slots(now=True):
            note(
                f"Waiting for the autoscaler: {count} workers are wanted, and there is room for "
                f"{self.slots(now=True)} now and for {self.slots()} in all."
            )
        return count

    def share(self, workers: int) -> dict[str, float]:
        """What each of so many workers gets: a GPU, or as many threads as there is room for."""
        if self.has_gpus:
            return {"CPU": 1, "GPU": 1}
        fitting = (
            threads
            for threads in range(8, 0, -1)
            if sum(cpus // threads for cpus, _ in self.present) >= workers
        )
        return {"CPU": next(fitting, 1)}


@ray.remote(num_cpus=0)
def _sees(file: Location) -> bool:
    return file.exists()


@ray.remote(num_cpus=0, num_gpus=0.01)
def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


def gpus_are_real() -> bool:
    """Whether torch can use the GPUs that the cluster declares. This waits for a GPU node."""
    return bool(ray.get(_has_cuda.remote()))


def check_shared(folder: Location, capacity: Capacity) -> None:
    """Make sure that every node sees `folder`, before any work is spent on it."""
    if capacity.is_one_machine and not folder.is_remote:
        return
    if capacity.has_gpus and not capacity.slots(now=True):
        gpus_are_real()  # brings up a worker, so that there is one to ask
    probe = folder.parent / f".raytst-probe-{uuid.uuid4().hex}"
    if folder.is_remote or folder.is_folder():
        probe = folder / probe.name
    try:
        probe.write_bytes(b"")
    except OSError as error:
        raise UserError(f"{folder}: cannot be written ({error}). Check the path.") from error
    try:
        check_visible(probe, folder)
    finally:
        probe.remove()


def check_visible(path: Location, name: Location | None = None) -> None:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
    seen = ray.get([_sees.options(scheduling_strategy=place).remote(path) for place in places])
    if blind := [
        node["NodeManagerAddress"] for node, ok in zip(nodes, seen, strict=True) if not ok
    ]:
        raise UserError(
            f"{name or path}: the node at {blind[0]} cannot see it. On several machines, use "
            "storage that all of them share: a network mount, or a URI such as s3://bucket/runs."
        )
