"""Check a streamed epoch on eight small nodes of one machine. Needs 12 GB of memory.

    tests/isolated python benchmarks/nodes.py CORPUS

Each node has one CPU, and the head none. Ray Train's workers go through the batches that training
would, and count in place of learning. Prints JSON.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import ray
import torch
import torch.distributed as dist
from ray.cluster_utils import Cluster

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.scale import write_corpus
from raytst.cluster import pipeline, stages
from raytst.cluster.resources import Placement
from raytst.cluster.train import fit
from raytst.corpus.corpus import Corpus
from raytst.runs.folder import Run
from raytst.stages import shards
from raytst.stages.stream import Stream
from raytst.stages.tokens import Tokens
from raytst.storage import Location
from raytst.training.examples import Examples

NODES, ROWS, BATCH = 8, 1_800_000, 512


def by_row(table: pa.Table) -> Examples:
    """With each row's number in the place of its style."""
    return Examples.from_table(table.drop_columns("style").rename_columns({"row": "style"}))


@dataclass(frozen=True)
class Census:
    """Stands in for a Job."""

    stream: Stream
    folder: Location
    done: bool = False

    def run(self, device: torch.device, report: Callable[..., None]) -> None:
        rank, seen = dist.get_rank(), []
        shares = self.stream.shares(BATCH, [0], rank, NODES, 0)
        for share in itertools.takewhile(lambda _: not self._is_over(seen), shares):
            seen.append(share.examples.styles[share.rows])
        node = ray.get_runtime_context().get_node_id()
        np.savez(
            f"{self.folder.path}/{rank}", rows=np.concatenate(seen), steps=len(seen), node=node
        )

    def _is_over(self, seen: list[np.ndarray]) -> bool:
        """By the count over all ranks, so one that fell out of step would hang here."""
        dist.all_reduce(count := torch.tensor(sum(map(len, seen))))
        return int(count) >= len(self.stream)


def check(corpus: str, scratch: Path) -> dict[str, Any]:
    write_corpus(corpus, ROWS, file := scratch / "in.csv")
    run, tokens = Run(Location.of(scratch / "run")), Tokens(64)
    with pipeline.working_on(run, Corpus(file), {}, False, Placement()) as (capacity, _):
        stages.prepare([{"tokens": tokens}], run.store, capacity)
        stream, driver = Stream(run.store.files(tokens), by_row), psutil.Process()
        before = driver.io_counters().read_chars
        fit([Census(stream, run.folder)], NODES, {"CPU": 1})  # type: ignore[list-item]
        read = driver.io_counters().read_chars - before
    ranks = [np.load(scratch / "run" / f"{rank}.npz") for rank in range(NODES)]
    times = np.bincount(np.concatenate([rank["rows"] for rank in ranks]), minlength=ROWS)
    return {
        "nodes": len({str(rank["node"]) for rank in ranks}),
        "steps": [int(rank["steps"]) for rank in ranks],
        "rows_by_times_seen": np.bincount(times).tolist(),
        "shards_mb": sum(each.info().size for each in shards.shards_of(stream.folder)) / 1e6,
        "driver_read_mb": read / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    args, small = parser.parse_args(), {"object_store_memory": 300 << 20}
    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    try:
        for _ in range(NODES):
            cluster.add_node(num_cpus=1, **small)
        ray.init(cluster.address, runtime_env={"env_vars": {"PYTHONPATH": sys.path[0]}})
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(check(args.corpus, Path(scratch))))
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
