"""Fit the work to the cluster, and refuse at once what it can never do."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import ray
import yaml

from raytst.errors import UserError

PRIVATE_LABEL = "raytst/private"  # on the one node of a Ray that raytst started
ON_HEAD = {"node:__internal_head__": 0.001}
GPUS_VARIABLE = "RAYTST_MAX_GPUS"
_DEFAULT_WORKERS = 4
_ROWS_PER_WORKER = 100_000  # with fewer, another worker's larger batch would leave too few steps
_MAX_THREADS = 8
_MAX_NODES = 1000  # of one type, which is more than any plan needs
_MIN_GPU_SHARE = 0.25  # what the task of a stage asks for
_APPLE_CHIP = re.compile(r"accelerator_type:M\d(-\w+)?")

Resources = dict[str, float]


@dataclass(frozen=True)
class Placement:
    """Where the user wants work to run. None leaves the choice to raytst."""

    address: str | None = None
    workers: int | None = None
    max_gpus: int | None = None


class Node(NamedTuple):
    cpus: int
    gpus: float  # whole, except for the rest of a GPU that is shared with an endpoint

    @classmethod
    def of(cls, resources: Resources) -> "Node":
        """Ray declares an Apple chip as `GPU: 1`. raytst uses only CUDA, so that is not counted."""
        gpus = 0 if any(map(_APPLE_CHIP.fullmatch, resources)) else resources.get("GPU", 0)
        return cls(math.floor(resources.get("CPU", 0)), math.floor(gpus))


@dataclass(frozen=True)
class Capacity:
    """The nodes that are there now, and those that the autoscaler can add."""

    present: list[Node]
    absent: list[Node]
    max_gpus: int | None = None
    serving_gpus: int = 0  # GPUs of which Serve's replicas hold all or a part

    @classmethod
    def of_cluster(cls, max_gpus: int | None = None, beside_serve: bool = True) -> "Capacity":
        """`beside_serve` leaves out what Serve's replicas hold, since they will not release it."""
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        absent: list[Node] = []
        if not is_private():
            workers = [Node.of(r) for r in nodes.values() if not ON_HEAD.keys() <= r.keys()]
            absent = absent_nodes(ray.get(_autoscaling_config.remote()), workers)
        if max_gpus is None and os.environ.get(GPUS_VARIABLE):
            max_gpus = int(number_in(GPUS_VARIABLE, 0))
        return cls.of_nodes(nodes, absent, _serve_replicas() if beside_serve else [], max_gpus)

    @classmethod
    def of_nodes(
        cls,
        nodes: dict[str, Resources],
        absent: list[Node],
        replicas: list[tuple[str, Resources]],
        max_gpus: int | None = None,
    ) -> "Capacity":
        """If the replicas leave no whole GPU, one worker gets the largest part that they leave."""
        free = {node_id: dict(resources) for node_id, resources in nodes.items()}
        for node_id, held in replicas:
            for kind in held.keys() & free.get(node_id, {}):
                free[node_id][kind] = round(free[node_id][kind] - held[kind], 4)
        present = [Node.of(resources) for resources in free.values()]
        serving = sum(Node.of(r).gpus for r in nodes.values()) - sum(n.gpus for n in present)
        capacity = cls(present, absent, serving_gpus=int(serving))
        capacity = capacity if max_gpus is None else capacity.with_gpus(max_gpus)
        if serving and not capacity.gpus and max_gpus != 0:
            rest, index = max((r.get("GPU", 0), i) for i, r in enumerate(free.values()))
            if rest >= _MIN_GPU_SHARE:
                capacity.present[index] = present[index]._replace(gpus=rest)
        return capacity

    def with_gpus(self, count: int) -> "Capacity":
        """Use no more GPUs than this, and expect the autoscaler to add any that are missing."""
        if count < 0:
            raise UserError(f"--max-gpus must be at least 0, not {count}")
        nodes, left = [], count
        for node in self.possible:
            nodes.append(node._replace(gpus=min(node.gpus, left)))
            left -= math.ceil(nodes[-1].gpus)
        nodes += [Node(cpus=1, gpus=1)] * min(left - self.serving_gpus, _MAX_NODES)
        split = len(self.present)
        return replace(self, present=nodes[:split], absent=nodes[split:], max_gpus=count)

    @property
    def possible(self) -> list[Node]:
        return self.present + self.absent

    @property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.possible)

    @property
    def gpus(self) -> float:
        return sum(node.gpus for node in self.possible)

    @property
    def is_one_machine(self) -> bool:
        return len(self.possible) == 1

    def slots(self, now: bool = False) -> int:
        """How many workers fit: one per GPU if the cluster can have any, or one per CPU."""
        nodes, on_gpus = self.present if now else self.possible, self.gpus > 0
        return sum(min(n.cpus, math.ceil(n.gpus)) if on_gpus else n.cpus for n in nodes)

    def workers(self, asked: int | None, large: bool = False, rows: int = 0) -> int:
        """On CPUs, a `large` model gets one worker per node, as threads exchange no gradients."""
        if asked is not None and asked < 1:
            raise UserError(f"--workers must be at least 1, not {asked}")
        nodes = sum(node.cpus > 0 for node in self.possible)
        room = nodes if large and not self.gpus else self.slots()
        count = asked or max(1, min(room, max(_DEFAULT_WORKERS, rows // _ROWS_PER_WORKER)))
        if count > self.slots():
            raise UserError(
                f"{count} workers need {count} {'GPUs and CPUs' if self.gpus else 'CPUs'}, and "
                f"this cluster can have at most {self.cpus} CPUs and {self.gpus:g} GPUs for them. "
                + (f"Use --workers {self.slots()}, or add nodes." if self.slots() else "Add nodes.")
            )
        return count

    def share(self, workers: int) -> Resources:
        """What each worker gets: a GPU, or as many threads as there is room for."""
        if self.gpus:
            return {"CPU": 1, "GPU": min(1, self.gpus)}
        fitting = (
            threads
            for threads in range(_MAX_THREADS, 0, -1)
            if sum(node.cpus // threads for node in self.present) >= workers
        )
        return {"CPU": next(fitting, 1)}


def is_private() -> bool:
    return any(PRIVATE_LABEL in node["Labels"] for node in ray.nodes())


@ray.remote(num_cpus=0, resources=ON_HEAD)
def _autoscaling_config() -> dict[str, Any]:
    """`ray up` leaves the cluster's file here. Ray has no API that gives the node types."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(file.read_text()) if file.exists() else None) or {}


def absent_nodes(config: dict[str, Any], workers: list[Node]) -> list[Node]:
    """The nodes that a cluster's file allows beside the running `workers`, GPU nodes first."""
    most = min(config.get("max_workers", _MAX_NODES), _MAX_NODES)
    absent = [
        Node.of(kind.get("resources", {}))
        for name, kind in config.get("available_node_types", {}).items()
        for _ in range(
            min(most, kind.get("max_workers", most * (name != config["head_node_type"])))
        )
    ]
    for node in workers:
        if node in absent:
            absent.remove(node)
    return sorted(absent, key=lambda node: -node.gpus)[: max(0, most - len(workers))]


def serve_details() -> dict[str, Any]:
    """What the dashboard's /api/serve/applications answers, without needing a dashboard."""
    if not any(actor["namespace"] == "serve" for actor in ray.util.list_named_actors(True)):
        return {}
    from ray.serve.context import _get_global_client  # importing Serve takes seconds

    client = _get_global_client(raise_if_no_controller_running=False)
    return client.get_serve_details() if client else {}


def _serve_replicas() -> list[tuple[str, Resources]]:
    """The node and the resources of each replica."""
    return [
        (replica["node_id"], deployment["required_resources"])
        for application in serve_details().get("applications", {}).values()
        for deployment in application["deployments"].values()
        for replica in deployment["replicas"]
    ]


def number_in(variable: str, default: float) -> float:
    """The number in an environment variable."""
    text = os.environ.get(variable) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise UserError(f"{variable}={text!r}: must be a number from 0. Correct it, or unset it.")
    return float(text)
