"""Train the judges, and reinforce `english`, on Ray Train. `jobs/ship.py` calls these."""

from typing import Any

from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.cluster.train import fit
from raytst.quality.shipped import merge
from raytst.quality.training import JudgeJob
from raytst.runs.fitting import Trainable
from raytst.runs.reinforcing import ADAPTER, ReinforceJob
from raytst.storage import Location, locked


def train_judge(base: Location, folder: Location, **options: Any) -> Location:
    """Returns the folder of its adapter. `base` is copied into the run, for the workers."""
    job = JudgeJob(folder / "base", folder, **options)
    if not job.base.exists():
        with job.base.staged() as draft:
            base.copy_to(Location.of(draft))
    _train(job)
    return folder / "judge"


def reinforce(start: Location, judge_run: Location, folder: Location, **options: Any) -> Location:
    """Returns the folder of the adapter that `start` becomes, by the judge of `judge_run`."""
    job = ReinforceJob(folder / "start", folder / "judge", folder=folder, **options)
    if not job.judge.exists():
        start.copy_to(job.start)
        with job.judge.staged() as draft, judge_run.local() as run:
            merge(run / "base", run / "judge", draft)
    _train(job)
    return folder / ADAPTER


def _train(job: Trainable) -> None:
    with locked(job.folder), connect():
        capacity = Capacity.of_cluster()
        workers = capacity.workers(None, large=True)
        with watching({"training": job.folder}):
            fit([job], workers, capacity.share(workers))
