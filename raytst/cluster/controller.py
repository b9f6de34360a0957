"""What runs in Ray Train's controller. No worker starts before it, so this imports no torch."""

import ipaddress
import os
import uuid
from typing import Any

import ray
from ray.train import UserCallback
from ray.train.backend import Backend, BackendConfig

from raytst.cluster.failures import log_failure, root_cause
from raytst.cluster.nodes import own_device
from raytst.errors import RaytstError
from raytst.storage import Location


class FailureHandler(UserCallback):
    """Logs each worker's traceback, and ends the run if a restart would not help."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for rank, error in worker_exceptions.items():
            log_worker_failure(self.folder, rank, error)
        for error in worker_exceptions.values():
            if not restart_may_help(error):
                raise root_cause(error)


def log_worker_failure(folder: Location, rank: int, error: Exception) -> None:
    if not isinstance(root_cause(error), RaytstError):
        notes = "\n".join(getattr(error, "__notes__", [str(error)]))
        log_failure(folder, f"Worker {rank} failed:\n{notes}")


def restart_may_help(error: Exception) -> bool:
    """Ray's own errors, and these two, may be a lost peer, node or network."""
    cause = root_cause(error)
    return type(cause).__module__.startswith("ray.") or isinstance(cause, RuntimeError | OSError)


class Rendezvous(BackendConfig):
    """How DDP's workers find each other. It stands in for Ray's TorchConfig."""

    backend = None  # TorchTrainer sets this from the declared GPUs, which torch may not run on

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        backend = "nccl" if set(worker_group.execute(own_device)) == {"cuda"} else "gloo"
        if not ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback:
            from ray.train.torch import TorchConfig

            usual = TorchConfig(backend)
            return usual.backend_cls().on_start(worker_group, usual)
        # torch's TCP store listens on every interface, so a Ray on loopback uses a file store.
        file = os.path.join(ray.get_runtime_context().get_temp_dir(), f"ddp-{uuid.uuid4().hex}")
        size = len(worker_group)
        joins = [
            worker_group.execute_single_async(rank, _join, backend, file, rank, size)
            for rank in range(size)
        ]
        ray.get(joins)


def _join(backend: str, file: str, rank: int, size: int) -> None:
    import torch.distributed as dist

    dist.init_process_group(backend, f"file://{file}", rank=rank, world_size=size)
