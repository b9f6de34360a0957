"""Run the training loop: under Ray Train with DDP, or for a trial of one worker as a task."""

import contextlib
import math
import queue
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import ray.train
import ray.train.torch
import torch
import torch.distributed as dist
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

from raytst.cluster.controller import (
    FailureHandler,
    Rendezvous,
    log_worker_failure,
    restart_may_help,
)
from raytst.cluster.failures import log_failure, one_line, root_cause
from raytst.cluster.nodes import no_nodes, own_device, wait_minutes
from raytst.cluster.resources import is_private
from raytst.errors import RaytstError
from raytst.memory import keep_freed_memory
from raytst.runs.fitting import Trainable, flat_metrics, tidy
from raytst.runs.folder import FAILURES
from raytst.storage import Location

MAX_FAILURES = 3  # workers or nodes that may be lost before a run gives up
_REPORT_SECONDS = 5  # between reports without dev scores, as each waits for Ray Train's next poll

Report = Callable[[dict[str, Any]], None]


class _Trainer(ray.train.torch.TorchTrainer):
    _controller: Any = None

    def _create_default_callbacks(self) -> list[Any]:
        """Leave out two of Ray's callbacks, each of which would start a process for nothing.

        The workers read their own shards, and the cleaner cannot work without an API server.
        """
        unused = (DatasetsCallback, *[PlacementGroupCleanerCallback] * is_private())
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [each for each in callbacks if type(each) not in unused]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's own handler of Ctrl-C would end the process at once, with nothing cleaned up."""
        self._controller = controller

    def fit(self) -> Any:
        try:
            return super().fit()
        except KeyboardInterrupt:
            if self._controller:
                ray.wait([self._controller.abort.remote()], timeout=10)
            raise


def fit(
    jobs: Sequence[Trainable], workers: int, share: dict[str, float], callbacks: Sequence[Any] = ()
) -> None:
    """Train the jobs in turn on one group of workers, which takes a while to start."""
    jobs = [job for job in jobs if not job.done]
    if not jobs:
        return
    folder = jobs[0].folder
    scratch = folder / "ray-train"
    trainer = _Trainer(
        # As train_loop_config, the jobs would make the controller import torch.
        partial(_on_train_worker, jobs, share),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in share, resources_per_worker=share
        ),
        torch_config=Rendezvous(),  # type: ignore[arg-type]
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray resumes a name that it has seen; the loop resumes itself
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            # The controller fails once a minute while it waits for a lost node to be replaced.
            failure_config=ray.train.FailureConfig(  # type: ignore[call-arg]
                max_failures=MAX_FAILURES, controller_failure_limit=math.ceil(wait_minutes())
            ),
            callbacks=[FailureHandler(folder), *callbacks],  # type: ignore[list-item]
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        raise _explained(error, folder, workers) from error
    finally:
        with contextlib.suppress(OSError):
            scratch.remove()
    for job in jobs:
        tidy(job.folder)


def fit_in_task(job: Trainable, share: dict[str, float], report: Report) -> None:
    """Train on one worker, which needs no process group and so none of Ray Train's processes.

    On CPUs, Ray gives the task to a process that has already imported torch for an earlier one.
    """
    if job.done:
        return
    task = (_on_gpu if "GPU" in share else _on_cpu).options(
        num_cpus=share["CPU"], num_gpus=share.get("GPU", 0)
    )
    for failures in range(MAX_FAILURES + 1):
        reports: Any = task.remote(job, share)
        try:
            if not ray.wait([reports], timeout=60 * max(1, wait_minutes()))[0]:
                ray.cancel(reports)
                raise RaytstError(no_nodes("there was no room for a worker"))
            for metrics in filter(None, map(ray.get, reports)):
                report(metrics)  # type: ignore[arg-type]
            return tidy(job.folder)
        except ray.exceptions.RayError as error:
            log_worker_failure(job.folder, 0, error)
            if failures == MAX_FAILURES or not restart_may_help(error):
                raise _explained(error, job.folder, 1) from error


def _explained(error: Exception, folder: Location, workers: int) -> RaytstError:
    cause = root_cause(error)
    if isinstance(cause, RaytstError):
        return cause
    if isinstance(cause, WorkerGroupStartupTimeoutError):
        return RaytstError(no_nodes(f"there was no room for {workers} workers"))
    if not (folder / FAILURES).exists():
        log_failure(folder, str(error))
    return RaytstError(f"{one_line(cause)} (the traceback is in {folder / FAILURES})")


def _on_train_worker(jobs: Sequence[Trainable], share: dict[str, float]) -> None:
    device = torch.device("cpu")
    if own_device() == "cuda":
        torch.cuda.set_device(device := ray.train.torch.get_device())
    _work(jobs, share, device, ray.train.report)


def _train_alone(job: Trainable, share: dict[str, float]) -> Iterator[dict[str, Any]]:
    """Yields an empty report to show that it has started, and then the job's reports."""
    yield {}
    reports = queue.SimpleQueue[dict[str, Any] | None]()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(_work, [job], share, torch.device(own_device()), reports.put)
        work.add_done_callback(lambda _: reports.put(None))
        while metrics := reports.get():
            yield metrics
    work.result()


# Inside a Tune trial, any other strategy would confine a task to the trial's empty placement group.
_on_cpu = ray.remote(scheduling_strategy="DEFAULT", max_retries=0)(_train_alone)
# Only the end of its process gives a task's GPU memory back.
_on_gpu = ray.remote(scheduling_strategy="DEFAULT", max_retries=0, max_calls=1)(_train_alone)


def _work(
    jobs: Sequence[Trainable], share: dict[str, float], device: torch.device, send: Report
) -> None:
    torch.set_num_threads(math.ceil(share["CPU"]))
    keep_freed_memory()
    checks, reported = 0, time.monotonic()

    def report(record: dict[str, Any], comparable: bool) -> None:
        nonlocal checks, reported
        due = ["dev" in record or time.monotonic() - reported > _REPORT_SECONDS]
        if dist.is_initialized():
            dist.broadcast_object_list(due)  # every rank must report equally often
        checks += comparable
        if due[0]:
            # ASHA compares only the reports that have `checks`.
            extra = {"phase": record["phase"]} | ({"checks": checks} if comparable else {})
            send(flat_metrics(record) | extra)
            reported = time.monotonic()

    for job in jobs:
        # A finished job still has its checkpoint, so after a restart it ends at once.
        try:
            job.run(device, report)
        except Exception as error:
            error.add_note(traceback.format_exc())  # Ray gives callbacks no traceback
            raise
