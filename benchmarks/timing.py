"""Time rounds of work, each side in processes of its own so that none touches another's memory."""

import multiprocessing
import os
import pickle
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch.utils.flop_counter import FlopCounterMode


@dataclass(frozen=True)
class Side:
    setup: Callable[[Any], Callable[[], int]]
    threads: int = 1
    workers: int = 1


def compare(sides: dict[str, Side], work: Any, rounds: int) -> dict[str, dict[str, float]]:
    """The sides take turns. The first round of each is a warm-up, and counts its matrix work."""
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "work").write_bytes(pickle.dumps(work))
        pipes: dict[str, list[Connection]] = {name: [] for name in sides}
        for name, side in sides.items():
            for rank in range(side.workers):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs, side, rank, scratch, name))
                process.start()
                theirs.close()
                stack.callback(process.join)
                stack.callback(process.kill)
                pipes[name].append(ours)

        def ask(name: str, what: str) -> Any:
            for pipe in pipes[name]:
                pipe.send(what)
            return max([pipe.recv() for pipe in pipes[name]])

        flops = {name: ask(name, "count") for name in sides}
        rates = [{name: ask(name, "time") for name in sides} for _ in range(rounds)]
        found = {name: summary([turn[name] for turn in rates]) for name in sides}
        for name, figures in found.items():
            figures["peak_mb"] = ask(name, "memory")
            figures["gflops"] = round(flops[name] * figures["median"] / 1e9, 1)
        return found


def summary(values: Sequence[float]) -> dict[str, float]:
    figures = {"median": statistics.median(values), "low": min(values), "high": max(values)}
    return {name: round(value, 2) for name, value in figures.items()}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


def product_rate(dtype: torch.dtype, device: torch.device) -> float:
    """GFLOP/s of one large matrix product, at its best."""
    size = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    best = min(timed(lambda: matrix @ matrix)[1] for _ in range(8))
    return round(2 * size**3 / best / 1e9, 1)


def _serve(pipe: Connection, side: Side, rank: int, scratch: Path, name: str) -> None:
    torch.set_num_threads(side.threads)
    if side.workers > 1:
        _join(rank, side.workers, scratch / f"{name}.store")
    one_round = side.setup(pickle.loads((scratch / "work").read_bytes()))
    while True:
        what = pipe.recv()
        if what == "count" and torch.cuda.is_available():
            timed(one_round)
            pipe.send(0)
        elif what == "count":
            with FlopCounterMode(display=False, custom_mapping=_other_products()) as counter:
                sentences = one_round()
            pipe.send(counter.get_total_flops() / sentences)
        elif what == "time":
            sentences, seconds = timed(one_round)
            pipe.send(sentences / seconds)
        else:
            pipe.send(_peak_mb())


def _join(rank: int, workers: int, store: Path) -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(rank)
    with mock.patch.dict("os.environ", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo"):
        backend = "nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=workers)


def _other_products() -> dict[Any, Callable[..., int]]:
    """Those that torch does not count by itself."""

    def count(inputs: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
        return 2 * inputs[-1] * out_shape.numel()

    packed = [torch.ops.mkldnn._linear_pointwise] if torch.backends.mkldnn.is_available() else []
    added = {torch.ops.aten.addmm_: lambda _, *operands, **named: count(*operands, **named)}
    return dict.fromkeys(packed, count) | added


def _peak_mb() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() >> 20
    if sys.platform == "linux":  # where getrusage would include the parent's peak
        return peak_mb(os.getpid())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20


def peak_mb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
