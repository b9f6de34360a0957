"""Time `jobs/sweep.py` with no arguments in two checkouts, one after the other.

    git worktree add ../before COMMIT
    python benchmarks/sweep.py ../before .

Each has a private Ray and an empty cache. On a busy machine, compare the CPU times. Prints JSON.
"""

import argparse
import contextlib
import csv
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil


def measure(checkout: Path, scratch: Path) -> dict[str, Any]:
    settings = {"PYTHONPATH": checkout, "RAYTST_RUNS": scratch, "RAYTST_CACHE": scratch / "cache"}
    settings |= {"RAY_ADDRESS": "local", "OMP_NUM_THREADS": "1"}  # one thread, as in a Ray job
    command, started = [sys.executable, "jobs/sweep.py"], time.monotonic()
    job = psutil.Popen(command, cwd=checkout, env=os.environ | settings, stdout=sys.stderr)
    used, loads = {}, []
    while job.poll() is None:  # Ray does not wait for its workers, so the system has no total
        for process in [job, *job.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                used[process] = sum(process.cpu_times()[:2])
        loads.append(os.getloadavg()[0])
        time.sleep(0.5)
    if job.returncode:
        raise SystemExit(f"the sweep failed in {checkout}")
    trials = csv.DictReader((scratch / "sweep" / "trials.csv").read_text().splitlines())
    return {
        "seconds": round(time.monotonic() - started),
        "cpu_seconds": round(sum(used.values())),
        "processes": len(used),
        "mean_load": round(statistics.mean(loads), 1),
        "trials_best_first": {trial["name"]: trial["status"] for trial in trials},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    result: dict[str, Any] = {}
    for name, checkout in vars(parser.parse_args()).items():
        with tempfile.TemporaryDirectory() as scratch:
            result[name] = measure(checkout.resolve(), Path(scratch))
        print(name, result[name], file=sys.stderr)
    for key in ("seconds", "cpu_seconds"):
        result[f"{key}_ratio"] = round(result["after"][key] / result["before"][key], 2)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
