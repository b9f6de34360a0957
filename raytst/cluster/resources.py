"""Fit the work to the cluster, and refuse at once what it can never do."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ray
import yaml

from raytst.errors import UserError

PRIVATE_LABEL = "raytst/private"  # on the one node of a Ray that raytst started
ON_HEAD = {"node:__internal_head__": 0.001}
GPUS_VARIABLE = "RAYTST_MAX_GPUS"
_USUAL_WORKERS = 4
_ROWS_A_WORKER = 100_000  # with fewer, a further worker's larger batch would leave too few steps
_MOST_THREADS = 8
_MOST_NODES = 1000  # of one type; more change no plan


@dataclass(frozen=True)
class Placement:
    """Where the user wants work to run. None leaves the choice to raytst."""

    address: str | None = None
    workers: int | None = None
    max_gpus: int | None = None


class Node(NamedTuple):
    cpus: int
    gpus: int

    @classmethod
    def of(cls, resources: dict[str, float]) -> "Node":
        return cls(*(math.floor(resources.get(kind, 0)) for kind in ("CPU", "GPU")))


@dataclass(frozen=True)
class Capacity:
    """The nodes that are there now, and those that the autoscaler can add."""

    present: list[Node]
    absent: list[Node]

    @classmethod
    def of_cluster(cls, max_gpus: int | None = None, beside_serve: bool = True) -> "Capacity":
        """`beside_serve` leaves out what Serve's replicas hold, which no wait would free."""
        nodes = [node for node in ray.nodes() if node["Alive"]]
        absent: list[Node] = []
        if not is_private():
            workers = [
                Node.of(n["Resources"]) for n in nodes if not ON_HEAD.keys() <= {*n["Resources"]}
            ]
            absent = absent_nodes(ray.get(_autoscaling_config.remote()), workers)
        free = {node["NodeID"]: dict(node["Resources"]) for node in nodes}
        for node_id, held in _serve_replicas() if beside_serve else ():
            for kind in held.keys() & free.get(node_id, {}):
                free[node_id][kind] -= held[kind]
        capacity = cls([Node.of(resources) for resources in free.values()], absent)
        if max_gpus is None and os.environ.get(GPUS_VARIABLE):
            max_gpus = int(number_in(GPUS_VARIABLE, 0))
        return capacity if max_gpus is None else capacity.with_gpus(max_gpus)

    def with_gpus(self, count: int) -> "Capacity":
        """Use no more GPUs than this, and expect the autoscaler to add any that are missing."""
        if count < 0:
            raise UserError(f"--max-gpus must be at least 0, not {count}")
        nodes = []
        for node in self.possible:
            nodes.append(node._replace(gpus=min(node.gpus, count)))
            count -= nodes[-1].gpus
        unlisted = [Node(cpus=1, gpus=1)] * min(count, _MOST_NODES)
        return Capacity(nodes[: len(self.present)], nodes[len(self.present) :] + unlisted)

    @property
    def possible(self) -> list[Node]:
        return self.present + self.absent

    @property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.possible)

    @property
    def gpus(self) -> int:
        return sum(node.gpus for node in self.possible)

    @property
    def is_one_machine(self) -> bool:
        return len(self.possible) == 1

    def slots(self, now: bool = False) -> int:
        """How many workers fit: one to a GPU where there can be any, and else one to a CPU."""
        nodes, on_gpus = self.present if now else self.possible, self.gpus > 0
        return sum(min(node) if on_gpus else node.cpus for node in nodes)

    def workers(self, asked: int | None, large: bool = False, rows: int = 0) -> int:
        """On CPUs, a `large` model gets one to a node, whose threads exchange no gradients."""
        if asked is not None and asked < 1:
            raise UserError(f"--workers must be at least 1, not {asked}")
        nodes = sum(node.cpus > 0 for node in self.possible)
        room = nodes if large and not self.gpus else self.slots()
        count = asked or max(1, min(room, max(_USUAL_WORKERS, rows // _ROWS_A_WORKER)))
        if count > self.slots():
            raise UserError(
                f"{count} workers need {count} {'GPUs and CPUs' if self.gpus else 'CPUs'}, and "
                f"this cluster can have at most {self.cpus} CPUs and {self.gpus} GPUs for them. "
                + (f"Use --workers {self.slots()}, or add nodes." if self.slots() else "Add nodes.")
            )
        return count

    def share(self, workers: int) -> dict[str, float]:
        """What each of so many workers gets: a GPU, or as many threads as there is room for."""
        if self.gpus:
            return {"CPU": 1, "GPU": 1}
        fitting = (
            threads
            for threads in range(_MOST_THREADS, 0, -1)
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
    most = min(config.get("max_workers", _MOST_NODES), _MOST_NODES)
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


def _serve_replicas() -> list[tuple[str, dict[str, float]]]:
    """The node and the resources of each."""
    if not any(actor["namespace"] == "serve" for actor in ray.util.list_named_actors(True)):
        return []  # importing Serve takes seconds
    from raytst.cluster.deploy import serve_details

    return [
        (replica["node_id"], deployment["required_resources"])
        for application in serve_details().get("applications", {}).values()
        for deployment in application["deployments"].values()
        for replica in deployment["replicas"]
    ]


def number_in(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise UserError(f"{variable}={text!r}: must be a number from 0. Correct it, or unset it.")
    return float(text)
