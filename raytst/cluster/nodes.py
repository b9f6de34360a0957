"""Bring nodes up, and check them before any work is spent on them.

Ray Train's controller imports this, so torch is imported only where it is used.
"""

import time
import uuid
from dataclasses import replace

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raytst.cluster.resources import Capacity, number_in
from raytst.console import note, warn
from raytst.errors import RaytstError, UserError
from raytst.storage import Location

_WAIT_VARIABLE = "RAYTST_NODE_WAIT"


def wait_minutes() -> float:
    """A cloud's node needs about ten to boot and to install torch."""
    return number_in(_WAIT_VARIABLE, 30)


def no_nodes(what: str) -> str:
    """The message for a wait for nodes that has timed out."""
    return (
        f"{what} within {wait_minutes():g} minutes. `ray status` on the head shows why, often a "
        f"quota. To wait longer, set {_WAIT_VARIABLE} to more minutes."
    )


def bring_up(capacity: Capacity, wanted: int, least: int) -> Capacity:
    """Wait for room for `wanted` workers. After the wait, room for `least` is accepted."""
    if capacity.slots(now=True) >= wanted:
        return capacity
    note(
        f"Waiting for the autoscaler, for up to {wait_minutes():g} minutes: {wanted} workers are "
        f"wanted, and there is room for {capacity.slots(now=True)}."
    )
    deadline, gpus = time.monotonic() + 60 * wait_minutes(), capacity.gpus
    demand = ray.util.placement_group([{"CPU": 1, "GPU": min(1, gpus)}] * wanted)
    try:
        while capacity.slots(now=True) < wanted and time.monotonic() < deadline:
            nodes = len(ray.nodes())
            time.sleep(1)
            if len(ray.nodes()) != nodes or int(time.monotonic()) % 10 == 0:
                capacity = Capacity.of_cluster(capacity.max_gpus)
    finally:
        ray.util.remove_placement_group(demand)
    if (room := capacity.slots(now=True)) >= wanted:
        return capacity
    problem = no_nodes(f"the autoscaler made room for only {room} of {wanted} workers")
    if room < least:
        raise RaytstError(f"{problem} Or ask for less, with --workers or --max-gpus.")
    warn(f"{problem} Going on with {room}.")
    return replace(capacity, absent=[])


# max_calls ends the task's process, which would otherwise keep its CUDA context.
@ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1)
def _cuda_problem() -> str:
    from raytst.training.precision import cuda_problem

    return cuda_problem()


def check_gpus(capacity: Capacity) -> Capacity:
    """Say why work will run on CPUs in a cluster that has GPUs, and return what to plan with.

    On one machine that leaves an unusable GPU out, so that training gets all the cores.
    """
    if capacity.serving_gpus and not capacity.gpus and capacity.max_gpus != 0:
        warn(
            "the endpoint holds this cluster's GPUs, so this work runs on CPUs. To free them, end "
            "it with `serve shutdown`, or serve with a smaller --gpus."
        )
    if capacity.gpus and (problem := ray.get(_cuda_problem.remote())):
        warn(
            f"torch cannot use this cluster's GPUs ({problem}), so the work runs on their nodes' "
            "CPUs. Install a torch that supports the card and its driver, or use --max-gpus 0."
        )
        if capacity.is_one_machine:
            return capacity.with_gpus(0)
    return capacity


@ray.remote(num_cpus=0)
def _sees(file: Location) -> bool:
    return file.exists()


def check_shared(folder: Location, capacity: Capacity) -> None:
    """Make sure that every node sees what is written in `folder`."""
    if capacity.is_one_machine and not folder.is_remote:
        return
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


def own_device() -> str:
    """In a task or an actor: "cuda" if Ray gave it a GPU on which torch can run a kernel."""
    from raytst.training.precision import best_device

    return best_device().type if ray.get_gpu_ids() else "cpu"
