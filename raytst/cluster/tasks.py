"""Small trainings that gain nothing from DDP, each as one Ray task."""

from collections.abc import Callable, Iterable

import ray
import torch

from raytst.cluster.nodes import own_device
from raytst.cluster.resources import Capacity
from raytst.training.memory import keep_freed_memory

_GPU_SHARE = 0.25


def _on_one_thread(build: Callable[[str], None]) -> None:
    torch.set_num_threads(1)  # so that the result is the same on any cluster
    keep_freed_memory()
    build(own_device())


# Inside a Tune trial, any other strategy would confine a task to the trial's empty placement group.
_task = ray.remote(num_cpus=1, scheduling_strategy="DEFAULT")
_on_cpu = _task(_on_one_thread)
# Only the end of its process gives a task's GPU memory back.
_on_gpu = ray.remote(num_cpus=1, num_gpus=_GPU_SHARE, scheduling_strategy="DEFAULT", max_calls=1)(
    _on_one_thread
)


def run_side_by_side(builds: Iterable[Callable[[str], None]], capacity: Capacity) -> None:
    task = _on_gpu if capacity.gpus else _on_cpu
    ray.get([task.remote(build) for build in builds])
