"""Run the training loop under Ray Train, with DDP."""

import contextlib
import math
import time
import traceback
import uuid
from collections.abc import Sequence
from typing import Any

import ray.train
import ray.train.torch
import torch
import torch.distributed as dist
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

from raytst.cluster.failures import log_failure, one_line, root_cause
from raytst.cluster.nodes import no_nodes, own_device, wait_minutes
from raytst.cluster.rendezvous import Rendezvous
from raytst.cluster.resources import is_private
from raytst.errors import RaytstError
from raytst.memory import keep_freed_memory
from raytst.runs.fitting import Trainable, flat_metrics, tidy
from raytst.runs.folder import FAILURES
from raytst.storage import Location

MAX_FAILURES = 3  # workers or nodes that may be lost before a run gives up
_REPORT_SECONDS = 5  # between reports without dev scores, as each waits for Ray Train's next poll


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


class _FailureHandler(ray.train.UserCallback):
    """Logs each worker's traceback, and ends the run if a restart would not help."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        causes = [root_cause(error) for error in worker_exceptions.values()]
        for (rank, error), cause in zip(worker_exceptions.items(), causes, strict=True):
            if not isinstance(cause, RaytstError):
                notes = "\n".join(getattr(error, "__notes__", [str(error)]))
                log_failure(self.folder, f"Worker {rank} failed:\n{notes}")
        for cause in causes:
            # Ray's own errors, and these two, may be a lost peer, node or network.
            of_ray = type(cause).__module__.startswith("ray.")
            if not (of_ray or isinstance(cause, RuntimeError | OSError)):
                raise cause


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
        _work,
        train_loop_config={"jobs": jobs, "threads": int(share["CPU"])},
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in share, resources_per_worker=share
        ),
        torch_config=Rendezvous(),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray resumes a name that it has seen; the loop resumes itself
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            # The controller fails once a minute while it waits for a lost node to be replaced.
            failure_config=ray.train.FailureConfig(  # type: ignore[call-arg]
                max_failures=MAX_FAILURES, controller_failure_limit=math.ceil(wait_minutes())
            ),
            callbacks=[_FailureHandler(folder), *callbacks],  # type: ignore[list-item]
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        cause = root_cause(error)
        if isinstance(cause, RaytstError):
            raise cause from None
        if isinstance(cause, WorkerGroupStartupTimeoutError):
            raise RaytstError(no_nodes(f"there was no room for {workers} workers")) from None
        if not (folder / FAILURES).exists():
            log_failure(folder, str(error))
        raise RaytstError(f"{one_line(cause)} (the traceback is in {folder / FAILURES})") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.remove()
    for job in jobs:
        tidy(job.folder)


def _work(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["threads"])
    keep_freed_memory()
    device = ray.train.torch.get_device() if own_device() == "cuda" else torch.device("cpu")
    checks, reported = 0, time.monotonic()

    def report(record: dict[str, Any], comparable: bool) -> None:
        nonlocal checks, reported
        due = ["dev" in record or time.monotonic() - reported > _REPORT_SECONDS]
        dist.broadcast_object_list(due)  # every rank must report equally often
        checks += comparable
        if due[0]:
            # ASHA compares only the reports that have `checks`.
            extra = {"phase": record["phase"]} | ({"checks": checks} if comparable else {})
            ray.train.report(flat_metrics(record) | extra)
            reported = time.monotonic()

    for job in config["jobs"]:
        # A finished job still has its checkpoint, so after a restart it ends at once.
        try:
            job.run(device, report)
        except Exception as error:
            error.add_note(traceback.format_exc())  # Ray gives callbacks no traceback
            raise
