"""Copy each job's metrics to TensorBoard and, if asked, to MLflow.

This runs on the driver and reads metrics.jsonl. So `train` and `sweep` log alike, a resumed job's
curve is complete, and only the driver needs to reach MLflow.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensorboardX import SummaryWriter

from raytst.cluster.progress import FailureLog
from raytst.console import warn
from raytst.errors import UserError, import_extra, unknown
from raytst.model_folder import copy_model
from raytst.runs.fitting import Job, flat_metrics, read_history
from raytst.runs.folder import Run
from raytst.storage import Location

_URI_VARIABLE = "MLFLOW_TRACKING_URI"


@dataclass
class _OpenJob:
    job: Job
    failures: FailureLog
    tensorboard: SummaryWriter
    mlflow_id: str = ""
    logged: int = 0  # records of metrics.jsonl


class Tracker:
    def __init__(self, run: Run, track: str | None) -> None:
        if track not in (None, "mlflow"):
            raise unknown("tracker", str(track), ["mlflow"])
        self._run = run
        self._mlflow: Any
        self._mlflow, self._experiment = _connect_to_mlflow() if track else (None, "")
        self._open: dict[str, _OpenJob] = {}

    def start(self, name: str, job: Job) -> None:
        curves = self._curves(name)
        curves.remove()  # an interrupted job's curves are written again from the first step
        writer = SummaryWriter(
            tempfile.mkdtemp(prefix="raytst-") if curves.is_remote else curves.uri
        )
        self._open[name] = opened = _OpenJob(job, FailureLog(job.folder), writer)
        with self._mlflow_may_fail():
            if self._mlflow:
                opened.mlflow_id = self._mlflow.create_run(
                    self._experiment,
                    tags={"raytst.run": self._run.folder.uri.partition("?")[0]},
                    run_name=f"{self._run.folder.name}/{name}",
                ).info.run_id
                settings = {"method": job.plan.method, **job.plan.settings.model_dump()}
                for key, value in settings.items():
                    self._mlflow.log_param(opened.mlflow_id, key, value)

    def update(self) -> None:
        for opened in self._open.values():
            opened.failures.show()
            for record in read_history(opened.job.folder)[opened.logged :]:
                metrics = flat_metrics(record)
                step = metrics.pop("step")
                for key, value in metrics.items():
                    opened.tensorboard.add_scalar(key, value, step)
                    with self._mlflow_may_fail():
                        if self._mlflow:
                            self._mlflow.log_metric(opened.mlflow_id, key, value, step=step)
                opened.tensorboard.flush()
                opened.logged += 1

    def end(self, name: str, with_model: bool) -> None:
        if name not in self._open:
            return
        self.update()
        opened = self._open.pop(name)
        opened.tensorboard.close()
        if self._curves(name).is_remote:
            local = Location.of(opened.tensorboard.logdir)
            for file in local.children():
                (self._curves(name) / file.name).write_bytes(file.read_bytes())
            local.remove()
        if not self._mlflow:
            return
        with self._mlflow_may_fail(), tempfile.TemporaryDirectory() as scratch:
            if with_model and opened.job.done:
                copy_model(opened.job.model, Location.of(scratch) / "model")
                self._mlflow.log_artifacts(opened.mlflow_id, scratch)
            status = "FINISHED" if opened.job.done else "FAILED"
            self._mlflow.set_terminated(opened.mlflow_id, status)

    @contextlib.contextmanager
    def following(self, jobs: dict[str, Job]) -> Iterator[None]:
        """On leaving, every open job is ended, so that MLflow shows none as running for ever."""
        try:
            for name, job in jobs.items():
                self.start(name, job)
            yield
        finally:
            for name in list(self._open):
                self.end(name, with_model=name in jobs)

    def _curves(self, name: str) -> Location:
        return self._run.folder / "tensorboard" / name

    @contextlib.contextmanager
    def _mlflow_may_fail(self) -> Iterator[None]:
        """Training goes on without MLflow, whatever goes wrong there."""
        try:
            yield
        except Exception as error:
            warn(f"logging to MLflow failed, and is off for the rest of this run: {error}")
            self._mlflow = None


def _connect_to_mlflow() -> tuple[Any, str]:
    """Returns a client, and the id of the experiment."""
    if not (uri := os.environ.get(_URI_VARIABLE)):
        raise UserError(f"--track mlflow needs {_URI_VARIABLE}: a server, or sqlite:///mlflow.db")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default 7 take four minutes
    mlflow = import_extra("mlflow", "mlflow")
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "raytst")
    try:
        client = mlflow.MlflowClient(uri)
        found = client.get_experiment_by_name(name)
        return client, found.experiment_id if found else client.create_experiment(name)
    except Exception as error:  # each kind of store has errors of its own
        raise UserError(f"cannot log to MLflow: {error}\nCheck {_URI_VARIABLE}.") from None
