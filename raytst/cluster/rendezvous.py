"""How DDP's workers find each other."""

import ipaddress
import os
import uuid
from dataclasses import replace
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend

from raytst.cluster.nodes import own_device


class Rendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _Backend


class _Backend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # Ray would take NCCL for any declared GPU, even one that torch cannot use.
        backend = "nccl" if set(worker_group.execute(own_device)) == {"cuda"} else "gloo"
        if not ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback:
            return super().on_start(worker_group, replace(backend_config, backend=backend))
        # torch's TCP store listens on every interface, so a Ray on loopback uses a file store.
        file = os.path.join(ray.get_runtime_context().get_temp_dir(), f"ddp-{uuid.uuid4().hex}")
        size = len(worker_group)
        joins = [
            worker_group.execute_single_async(rank, _join, backend, file, rank, size)
            for rank in range(size)
        ]
        ray.get(joins)


def _join(backend: str, file: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, f"file://{file}", rank=rank, world_size=size)
