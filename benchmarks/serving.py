"""Measure the endpoint beside one that does nothing, and beside the library.

    python benchmarks/serving.py MODEL SENTENCES --to STYLE

SENTENCES is a text file of another style than STYLE. Every load is bounded in time, and goes to
a private Ray on loopback. Clients, proxy and model share the machine's cores. Prints JSON.
"""

import argparse
import asyncio
import itertools
import json
import os
import socket
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import psutil
import torch
from ray import serve

import raytst
from raytst.cluster.serve import serving
from raytst.serving.config import ServeConfig

ROUNDS = 3


@serve.deployment(
    ray_actor_options={"num_cpus": 0},
    max_ongoing_requests=128,
    logging_config={"enable_access_log": False},
)
class Nothing:
    async def __call__(self, request: Any) -> dict[str, Any]:
        await request.body()
        return {}


def memory() -> int:
    """Megabytes held by the server: Ray's processes, without these clients."""
    children = psutil.Process().children(recursive=True)
    return sum(child.memory_full_info().pss for child in children if child.is_running()) >> 20


async def closed_load(
    url: str, bodies: Iterator[bytes], clients: int, seconds: float
) -> dict[str, Any]:
    """Each client sends its next request when its last is answered."""
    latencies = []

    async def client(session: aiohttp.ClientSession) -> None:
        while (sent := time.monotonic()) < started + seconds:
            async with session.post(url, data=next(bodies), raise_for_status=True) as response:
                await response.read()
            latencies.append(time.monotonic() - sent)

    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        started = time.monotonic()
        await asyncio.gather(*(client(session) for _ in range(clients)))
    p50, p99 = 1000 * np.percentile(latencies, [50, 99])
    return {
        "per_second": len(latencies) / (time.monotonic() - started),
        "p50_ms": p50,
        "p99_ms": p99,
    }


async def open_load(
    url: str, bodies: Iterator[bytes], rate: float, seconds: float
) -> dict[str, Any]:
    """Requests arrive at a fixed rate, however slowly they are answered."""
    codes: Counter[int] = Counter()
    held = []

    async def send(session: aiohttp.ClientSession, at: float) -> None:
        await asyncio.sleep(at)
        async with session.post(url, data=next(bodies)) as response:
            await response.read()
            codes[response.status] += 1

    async def watch() -> None:
        for _ in range(4):
            await asyncio.sleep(seconds / 4)
            held.append(await asyncio.to_thread(memory))

    async with aiohttp.ClientSession(
        headers={"Content-Type": "application/json"}, connector=aiohttp.TCPConnector(limit=0)
    ) as session:
        await asyncio.gather(
            watch(), *(send(session, at) for at in np.arange(0, seconds, 1 / rate))
        )
    return {"offered_per_second": rate, "statuses": codes, "memory_mb": held}


def library_rate(rewriter: raytst.Rewriter, batches: list[list[str]], to: str) -> float:
    started = time.monotonic()
    count = sum(len(rewriter.transfer(batch, to)) for batch in batches)
    return count / (time.monotonic() - started)


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: round(float(np.median([each[key] for each in rounds])), 1) for key in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--to", required=True)
    parser.add_argument("--seconds", type=float, default=6)
    args = parser.parse_args()
    lines = args.sentences.read_text().splitlines()[:2048]
    batches = [lines[start : start + 256] for start in range(0, len(lines) - 255, 256)]
    singles = itertools.cycle(json.dumps({"text": t, "to": args.to}).encode() for t in lines)
    bulks = itertools.cycle(json.dumps({"texts": b, "to": args.to}).encode() for b in batches)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ours, nothing = (f"http://127.0.0.1:{port}/{route}" for route in ("transfer", "nothing"))
    rewriter = raytst.load(args.model)
    torch.set_num_threads(os.cpu_count() or 1)

    def measure(url: str, bodies: Iterator[bytes], clients: int) -> dict[str, Any]:
        return asyncio.run(closed_load(url, bodies, clients, args.seconds))

    with serving(ServeConfig(model=args.model), "127.0.0.1", port, "local"):
        serve.run(Nothing.bind(), name="nothing", route_prefix="/nothing")
        measure(ours, singles, 16)  # to warm up
        rounds = [
            {
                "nothing": measure(nothing, singles, 16),
                "single": measure(ours, singles, 16),
                "library": {"per_second": library_rate(rewriter, batches * 2, args.to)},
                "bulk": measure(ours, bulks, 4),
            }
            for _ in range(ROUNDS)
        ]
        result: dict[str, Any] = {key: medians([each[key] for each in rounds]) for key in rounds[0]}
        rates = {key: value["per_second"] for key, value in result.items()}
        result["single_over_nothing"] = round(rates["single"] / rates["nothing"], 2)
        result["bulk_over_library"] = round(256 * rates["bulk"] / rates["library"], 2)
        result["memory_before_mb"] = memory()
        result["overload"] = asyncio.run(
            open_load(ours, bulks, 10 * rates["bulk"], 4 * args.seconds)
        )
        result["after_overload"] = medians([measure(ours, bulks, 4)])
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
