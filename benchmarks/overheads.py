"""Measure what is not the networks' own work: start-up, and Ray Data's.

    python benchmarks/overheads.py RUN [MODEL]...

RUN is a finished SA-MLM run. Its stages give the masking stage its work, and its dev sentences
give the transfer rate of each model. Prints JSON.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

import raytst
from benchmarks.timing import summary, timed
from raytst.cluster.data import RayShards
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.evaluation.items import rewrite_items
from raytst.methods import settings_for
from raytst.methods.word.masks import AttributionActor
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.stages.shards import only, read_split
from raytst.storage import Location

ROUNDS = 3
RAYTST = [sys.executable, "-m", "raytst"]


def seconds(*command: Any) -> float:
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[1]


def start_up(run: str, style: str) -> dict[str, Any]:
    commands = {
        "help": [*RAYTST, "--help"],
        "import_torch": [sys.executable, "-c", "import torch"],
        "transfer": [*RAYTST, "transfer", run, "--to", style, "The soup was cold."],
    }
    turns = [{name: seconds(*line) for name, line in commands.items()} for _ in range(5)]
    return {name: summary([turn[name] for turn in turns]) for name in commands}


class _Stamped(AttributionActor):
    """Notes when each batch began, so that the actors' start-up can be set aside."""

    def masked(self, table: pa.Table) -> pa.Table:
        began = np.full(len(table), time.time())
        return super().masked(table).append_column("began", pa.array(began))


def masking(plan: Plan) -> dict[str, Any]:
    """Rows a second: of one bare thread, and of the stage up to its last file."""
    store, stage = plan.run.store, plan.stages["masks"]
    tokens = store.files(plan.stages["tokens"])
    table = read_split(tokens, "train")
    torch.set_num_threads(1)
    actor = AttributionActor(stage, store, store.folder, lambda: "cpu")
    bare, staged = [], []
    with connect("local"):
        capacity = Capacity.of_cluster()
        for _ in range(ROUNDS):
            bare.append(len(table) / timed(lambda: actor.masked(table))[1])
            with tempfile.TemporaryDirectory() as scratch:
                rows = RayShards.read(tokens, capacity).map(only, "train")
                rows.feed(_Stamped, stage, store, Location.of(scratch))
                ended = time.time()
                began = read_split(Location.of(scratch), "train")["began"].to_numpy().min()
                staged.append(len(table) / (ended - began))
    found = {"bare_loop": summary(bare), "ray_data": summary(staged), "cores": capacity.slots()}
    ratio = found["ray_data"]["median"] / found["bare_loop"]["median"]
    return found | {"ratio": round(ratio, 2), "ratio_a_core": round(ratio / found["cores"], 2)}


def transfer_rate(model: str, plan: Plan) -> dict[str, float]:
    rewriter, items = raytst.load(model), plan.dev_items()
    rewrite_items(rewriter, items[:20])
    parts = [items[part::ROUNDS] for part in range(ROUNDS)]
    return summary([len(p) / timed(lambda p=p: rewrite_items(rewriter, p))[1] for p in parts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("models", nargs="*")
    args = parser.parse_args()
    plan = Plan(Run.open(Location.of(args.run)), "samlm", settings_for("samlm", "fast", {}))
    report = {
        "sentences_a_second": {
            model: transfer_rate(model, plan) for model in (args.run, *args.models)
        },
        "start_up_seconds": start_up(args.run, plan.run.store.styles[-1]),
        "masking_rows_a_second": masking(plan),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
