"""Measure how time and memory grow with the size of a file.

    python benchmarks/scale.py transfer CORPUS MODEL --to STYLE   # 100,000 and 1,000,000 lines
    python benchmarks/scale.py prepare CORPUS                     # 180,000 and 1,800,000 rows

The files repeat the corpus's rows, each with a number of its own. To keep the transfer short,
49 lines in 50 are already in the target style. Preparing is all that comes
before the first network is trained: reading, splitting, sharding, the vocabulary and tokenising.
Memory is the peak of the driver process. Prints JSON.
"""

import argparse
import csv
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row

TRANSFER = """
from raytst.cli import app
app(["transfer", model, "--to", to, "--input", file, "--output", out], standalone_mode=False)
"""
PREPARE = """
from raytst.cluster import pipeline, stages
from raytst.cluster.resources import Placement
from raytst.corpus.corpus import Corpus
from raytst.runs.folder import Run
from raytst.stages.tokens import Tokens
from raytst.storage import Location
run = Run(Location.of(out))
with pipeline.working_on(run, Corpus(file), {}, False, Placement("local")) as (capacity, _):
    stages.prepare([{"tokens": Tokens(64)}], run.store, capacity)
"""
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def measure(args: argparse.Namespace, size: int) -> dict[str, float]:
    train = [row for row in Corpus(args.corpus).rows() if row.split == "train"]
    rows: Iterator[Row] = itertools.cycle(train)
    if args.what == "transfer":
        settled = itertools.cycle(row for row in train if row.style == args.to)
        others = itertools.cycle(row for row in train if row.style != args.to)
        rows = (next(settled if number % 50 else others) for number in range(size))
    numbered = (
        (f"{row.text} {number}", row.style) for number, row in zip(range(size), rows, strict=False)
    )
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / ("in.txt" if args.what == "transfer" else "in.csv")
        with file.open("w", newline="") as sink:
            if args.what == "transfer":
                sink.writelines(f"{text}\n" for text, _ in numbered)
            else:
                csv.writer(sink).writerows(numbered)
        names = f"file, out, model, to = {[str(file), f'{scratch}/out', args.model, args.to]!r}"
        script = names + (TRANSFER if args.what == "transfer" else PREPARE) + PEAK
        started = time.monotonic()
        peak = int(subprocess.check_output([sys.executable, "-c", script]))
        return {"rows": size, "seconds": round(time.monotonic() - started), "peak_mb": peak >> 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["transfer", "prepare"])
    parser.add_argument("corpus")
    parser.add_argument("model", nargs="?")
    parser.add_argument("--to")
    args = parser.parse_args()
    small, large = (
        measure(args, (100_000 if args.what == "transfer" else 180_000) * n) for n in (1, 10)
    )
    ratios = {key: round(large[key] / small[key], 2) for key in ("seconds", "peak_mb")}
    print(json.dumps({"small": small, "large": large, "ratios": ratios}))


if __name__ == "__main__":
    main()
