"""Train each method with the batch of up to 4 workers and with that of 8, and score both on dev.

    python benchmarks/batches.py RUN [--method NAME]...

RUN is a sweep, whose stages suit the methods' defaults. Workers together compute the gradient of
one worker on their joined batch, so one process stands in for all of them. Prints JSON.
"""

import argparse
import json
import tempfile
from unittest import mock

import torch

from raytst.memory import keep_freed_memory
from raytst.methods import settings_for
from raytst.model_folder import read_card
from raytst.runs.fitting import Job, read_history
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training import loop


def trained(plan: Plan, workers: int) -> dict[str, float]:
    as_if = mock.patch.object(loop, "USUAL_WORKERS", loop.USUAL_WORKERS / workers)
    with tempfile.TemporaryDirectory() as folder, as_if:
        job = Job(plan, Location.of(folder))
        job.run(torch.device("cpu"), lambda record, forecast: None)
        return {"steps": read_history(job.folder)[-1]["steps"], **read_card(job.model)[1].dev}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--method", action="append", metavar="NAME")
    args = parser.parse_args()
    keep_freed_memory()
    for method in args.method or ["samlm", "racoln"]:
        plan = Plan(Run.open(Location.of(args.run)), method, settings_for(method, "fast", {}))
        for workers in (4, 8):
            scores = trained(plan, workers)
            print(json.dumps({"method": method, "workers": workers, **scores}), flush=True)


if __name__ == "__main__":
    main()
