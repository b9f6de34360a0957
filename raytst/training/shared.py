"""DDP's exchange of gradients among a few CPU workers on one machine, in memory that they share.

Sending them through sockets would take time from the cores that train.
"""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from raytst.training.phase import USUAL_WORKERS

_MOST_PARAMETERS = 1 << 26  # since each worker's gradients are held once more


def shared_rows(parameters: Sequence[Tensor]) -> Tensor | None:
    """A row for each rank's gradients. Every rank calls this, and all get None if one does."""
    size, world = sum(parameter.numel() for parameter in parameters), dist.get_world_size()
    suitable = all(p.is_cpu and p.dtype == torch.float32 for p in parameters)
    if not suitable or size > _MOST_PARAMETERS or world > USUAL_WORKERS or sys.platform != "linux":
        return None
    machine = rows = None
    with contextlib.suppress(OSError):  # equal for processes that see each other in /proc
        machine = (
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            os.readlink("/proc/self/ns/pid"),
        )
    # Unlike /dev/shm, such a file has no limit of 64 MB in Docker, and ends with its users.
    with open(os.memfd_create("raytst-gradients"), "wb") as file:
        file.truncate(4 * world * size)
        first, path = _from_all((machine, f"/proc/{os.getpid()}/fd/{file.fileno()}"))[0]
        if machine and machine == first:
            with contextlib.suppress(RuntimeError):  # such as a worker of another user
                rows = torch.from_file(path, True, world * size, dtype=torch.float32).view(
                    world, -1
                )
        return rows if all(_from_all(rows is not None)) else None


def average_in(rows: Tensor, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """A communication hook. All ranks add the rows in one order, and so stay identical."""
    values = bucket.buffer()
    first, second, *others = rows = rows[:, : len(values)]
    torch.div(values, len(rows), out=rows[dist.get_rank()])
    dist.barrier()
    torch.add(first, second, out=values)
    for row in others:
        values += row
    dist.barrier()  # or a quick rank would overwrite its row while another reads it
    done = torch.futures.Future[Tensor]()
    done.set_result(values)
    return done


def _from_all(value: Any) -> list[Any]:
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
