"""Run the training loop under Ray Train, with DDP."""

import contextlib
import traceback
import uuid
from collections.abc import Sequence
from typing import Any

import ray.train
import ray.train.torch
import torch

from raytst.cluster.rendezvous import torch_config
from raytst.cluster.resources import gpus_are_real
from raytst.errors import RaytstError, UserError
from raytst.runs.fitting import Job, tidy
from raytst.storage import Location
from raytst.training.memory import keep_freed_memory

MAX_FAILURES = 3  # workers or nodes that may be lost before a run gives up
_ERROR = "error.json"


class _Trainer(ray.train.torch.TorchTrainer):
    """Ray's own answer to Ctrl-C ends the process on the spot, with nothing cleaned up."""

    _controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        self._controller = controller

    def fit(self) -> Any:
        try:
            return super().fit()
        except KeyboardInterrupt:
            if self._controller:
                ray.wait([self._controller.abort.remote()], timeout=10)
            raise


def fit(
    jobs: Sequence[Job], workers: int, share: dict[str, float], callbacks: Sequence[Any] = ()
) -> None:
    """Train the jobs in turn on one group of workers, which takes a while to start."""
    jobs = [job for job in jobs if not job.done]
    if not jobs:
        return
    scratch = jobs[0].folder / "ray-train"
    (scratch / _ERROR).remove()
    use_gpu = "GPU" in share
    trainer = _Trainer(
        _work,
        train_loop_config={
            "jobs": jobs,
            "threads": int(share["CPU"]),
            "error_file": scratch / _ERROR,
        },
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu=use_gpu, resources_per_worker=share
        ),
        torch_config=torch_config("nccl" if use_gpu and gpus_are_real() else "gloo"),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray resumes a name that it has seen; the loop resumes itself
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=MAX_FAILURES),
            callbacks=list(callbacks),
        ),
    )
    try:
        trainer.fit()
        if (scratch / _ERROR).exists():
            error = (scratch / _ERROR).read_json()
            raise (UserError if error["user"] else RaytstError)(error["message"])
    finally:
        with contextlib.suppress(OSError):
            scratch.remove()
    for job in jobs:
        tidy(job.folder)


def _work(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["threads"])
    keep_freed_memory()
    jobs: list[Job] = config["jobs"]
    # A cluster can declare GPUs that torch cannot use.
    device = ray.train.torch.get_device() if torch.cuda.is_available() else torch.device("cpu")
    checks = 0

    def report(record: dict[str, Any], forecast: bool) -> None:
        nonlocal checks
        if forecast:
            checks += 1
            ray.train.report({"checks": checks, **record.get("dev", {})})

    error_file: Location = config["error_file"]
    if error_file.exists():
        return
    try:
        for job in jobs:
            # A finished job still has its checkpoint, so after a restart it ends at once.
            job.run(device, report)
    except RaytstError as error:
        # All ranks meet these together. Raising would have Ray retry what can only fail again.
        error_file.write_json({"user": isinstance(error, UserError), "message": str(error)})
    except Exception as error:
        if not isinstance(error, RuntimeError | OSError):  # those may be a lost peer or network
            error_file.write_json({"user": False, "message": traceback.format_exc()})
        raise
