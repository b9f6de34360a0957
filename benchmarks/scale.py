"""Measure how time and memory grow with the size of a file.

    python benchmarks/scale.py transfer CORPUS MODEL --to STYLE   # 100,000 and 1,000,000 lines
    python benchmarks/scale.py train CORPUS [--parquet]           # 180,000 and 1,800,000 rows
    python benchmarks/scale.py shard CORPUS [--parquet]           # `train`, until they are sharded

The files repeat the corpus's rows, each with a number of its own. To keep the transfer short,
49 lines in 50 are already in the target style. `train` gives the editor a few steps on two workers.
Preparing is all that comes before its first network: starting Ray, reading, splitting, sharding,
the vocabulary and tokenising. Memory is each process's peak. Prints JSON.
"""

import argparse
import contextlib
import csv
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.timing import peak_mb
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row

BRIEFLY = ["max_steps=20", "classifier_epochs=0.01", "dev_rows=20", "steer_marker=false"]


def numbered(rows: Iterator[Row], size: int) -> Iterator[tuple[str, str]]:
    return ((f"{row.text} {n}", row.style) for n, row in enumerate(itertools.islice(rows, size)))


def training_rows(corpus: str) -> list[Row]:
    return [row for row in Corpus(corpus).rows() if row.split == "train"]


def write_corpus(corpus: str, size: int, file: Path) -> None:
    rows = numbered(itertools.cycle(training_rows(corpus)), size)
    if file.suffix == ".parquet":
        table = pa.table([*zip(*rows, strict=True)], names=["text", "label"])
        pq.write_table(table, file, row_group_size=100_000)
    else:
        with file.open("w", newline="") as sink:
            csv.writer(sink).writerows(rows)


def watched(arguments: list[object], log: Path, until: Path | None) -> dict[str, float]:
    found, started = {"driver_mb": 0.0}, time.monotonic()
    command = [sys.executable, "-m", "raytst", *map(str, arguments)]
    with log.open("w") as sink:
        driver = psutil.Popen(command, stdout=sink, stderr=sink, cwd=Path(__file__).parent.parent)
    while driver.poll() is None:
        if until and until.exists():
            found["driver_cpu_seconds"] = round(sum(driver.cpu_times()[:2]), 1)
            found |= {
                "driver_mb": peak_mb(driver.pid),
                "seconds": round(time.monotonic() - started),
            }
            driver.send_signal(signal.SIGINT)
            driver.wait()
            return found
        if "Tokenised" in log.read_text():
            found.setdefault("preparing_seconds", round(time.monotonic() - started))
        with contextlib.suppress(psutil.Error, OSError, IndexError):  # one has just ended
            found["driver_mb"] = peak_mb(driver.pid)
            for child in driver.children(recursive=True):
                if "RayTrainWorker" in "".join(child.cmdline()[:1]):
                    found["worker_mb"] = max(found.get("worker_mb", 0), peak_mb(child.pid))
        time.sleep(0.5)
    if driver.returncode:
        raise subprocess.SubprocessError(log.read_text())
    return found | {"seconds": round(time.monotonic() - started)}


def measure(args: argparse.Namespace, size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if args.what != "transfer":
            file = scratch / ("in.parquet" if args.parquet else "in.csv")
            write_corpus(args.corpus, size, file)
            line = ["train", file, "--method=editor", "--workers=2", "--out", scratch / "out"]
            line += [f"--set={setting}" for setting in BRIEFLY]
        else:
            train, file = training_rows(args.corpus), scratch / "in.txt"
            settled = itertools.cycle(row for row in train if row.style == args.to)
            others = itertools.cycle(row for row in train if row.style != args.to)
            rows = (next(settled if number % 50 else others) for number in range(size))
            file.write_text("".join(f"{text}\n" for text, _ in numbered(rows, size)))
            line = ["transfer", args.model, "--to", args.to, "--input", file]
            line += ["--output", scratch / "out"]
        until = scratch / "out/stages/rows/done.json" if args.what == "shard" else None
        return {"rows": size} | watched([*line], scratch / "log", until)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["transfer", "train", "shard"])
    parser.add_argument("corpus")
    parser.add_argument("model", nargs="?", type=os.path.abspath)
    parser.add_argument("--to")
    parser.add_argument("--parquet", action="store_true", help="train on Parquet, and not CSV")
    args = parser.parse_args()
    rows = 100_000 if args.what == "transfer" else 180_000
    small, large = (measure(args, rows * n) for n in (1, 10))
    ratios = {key: round(large[key] / small[key], 2) for key in small}
    print(json.dumps({"small": small, "large": large, "ratios": ratios}))


if __name__ == "__main__":
    main()
