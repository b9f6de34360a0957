"""Feed each job's metrics to Ray Tune's TensorBoard and MLflow loggers.

They run on the driver and read metrics.jsonl. So `train` and `sweep` log alike, a resumed job's
curve is whole, and only the driver needs to reach MLflow.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray.tune.logger import TBXLoggerCallback

from raytst.cluster.progress import FailureLog
from raytst.console import warn
from raytst.errors import UserError, import_extra, unknown
from raytst.model_folder import copy_model
from raytst.runs.fitting import Job, flat_metrics, read_history
from raytst.runs.folder import Run
from raytst.storage import Location

_URI_VARIABLE = "MLFLOW_TRACKING_URI"


@dataclass(eq=False)
class _Trial:
    """What the loggers need of a Tune trial."""

    name: str
    config: dict[str, Any]
    local_path: str
    evaluated_params = None

    def init_local_path(self) -> None:
        os.makedirs(self.local_path, exist_ok=True)

    def __str__(self) -> str:
        return self.name


class Tracker:
    def __init__(self, run: Run, track: str | None) -> None:
        if track not in (None, "mlflow"):
            raise unknown("tracker", str(track), ["mlflow"])
        self._run = run
        self._mlflow = _mlflow_logger(run) if track else None
        self._tensorboard: Any = TBXLoggerCallback()
        self._logged: dict[_Trial, int] = {}
        self._open: dict[str, tuple[Job, FailureLog, _Trial, _Trial]] = {}

    def start(self, name: str, job: Job) -> None:
        scratch, curves = tempfile.mkdtemp(prefix="raytst-"), self._curves(name)
        curves.remove()  # an interrupted job's, which are written again
        config = {"method": job.plan.method, **job.plan.settings.model_dump()}
        board = _Trial(name, config, f"{scratch}/events" if curves.is_remote else curves.uri)
        flow = _Trial(f"{self._run.folder.name}/{name}", config, f"{scratch}/artifacts")
        self._open[name], self._logged[flow] = (job, FailureLog(job.folder), board, flow), 0
        flow.init_local_path()
        self._tensorboard.log_trial_start(board)
        self._to_mlflow("log_trial_start", flow)

    def update(self) -> None:
        for job, failures, board, flow in self._open.values():
            failures.show()
            for record in read_history(job.folder)[self._logged[flow] :]:
                metrics = flat_metrics(record)
                metrics["timesteps_total"] = metrics.pop("step")  # Tune's name for it
                self._tensorboard.log_trial_result(0, board, metrics)
                self._to_mlflow("log_trial_result", 0, flow, metrics)
                self._logged[flow] += 1

    def end(self, name: str, with_model: bool) -> None:
        if name not in self._open:
            return
        self.update()
        job, _, board, flow = self._open.pop(name)
        self._tensorboard.log_trial_end(board)
        if self._curves(name).is_remote:
            for file in Path(board.local_path).iterdir():
                (self._curves(name) / file.name).write_bytes(file.read_bytes())
        if self._mlflow and with_model and job.done:
            copy_model(job.model, Location.of(flow.local_path) / "model")
        self._to_mlflow("log_trial_end", flow, not job.done)
        shutil.rmtree(Path(flow.local_path).parent)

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

    def _to_mlflow(self, event: str, *arguments: Any) -> None:
        try:
            if self._mlflow:
                getattr(self._mlflow, event)(*arguments)
        except Exception as error:  # whatever its cause, it is not worth the training
            warn(f"MLflow gets nothing more of this run: {error}")
            self._mlflow = None


def _mlflow_logger(run: Run) -> Any:
    if not (uri := os.environ.get(_URI_VARIABLE)):
        raise UserError(f"--track mlflow needs {_URI_VARIABLE}: a server, or sqlite:///mlflow.db")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 take four minutes
    import_extra("mlflow", "mlflow")
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    logger = MLflowLoggerCallback(
        uri,
        experiment_name=os.environ.get("MLFLOW_EXPERIMENT_NAME", "raytst"),
        tags={"raytst.run": run.folder.uri.partition("?")[0]},
        save_artifact=True,
    )
    try:
        logger.setup()
    except Exception as error:  # each kind of store has errors of its own
        raise UserError(f"cannot log to MLflow: {error}\nCheck {_URI_VARIABLE}.") from None
    return logger
