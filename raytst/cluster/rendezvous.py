"""How DDP's workers find each other."""

import ipaddress
import os
import uuid
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend


def torch_config(backend: str) -> TorchConfig:
    """torch's TCP store listens on every interface, so a Ray on loopback meets in a file."""
    on_loopback = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
    return (_FileConfig if on_loopback else TorchConfig)(backend=backend)


class _FileConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _FileBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        file = os.path.join(ray.get_runtime_context().get_temp_dir(), f"ddp-{uuid.uuid4().hex}")
        size = len(worker_group)
        joins = [
            worker_group.execute_single_async(rank, _join, backend_config.backend, file, rank, size)
            for rank in range(size)
        ]
        ray.get(joins)


def _join(backend: str, file: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, f"file://{file}", rank=rank, world_size=size)
