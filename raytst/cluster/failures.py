"""What went wrong on a worker, and how its traceback gets to the driver."""

import contextlib

import ray

from raytst.errors import RaytstError
from raytst.runs.folder import FAILURES
from raytst.storage import Location


def root_cause(error: BaseException) -> BaseException:
    """The exception inside the wrappers that Ray, Ray Data and Ray Train put around it."""
    if isinstance(error, RaytstError) and not isinstance(error, ray.exceptions.RayError):
        return error
    inner = [
        *getattr(error, "worker_failures", {}).values(),
        *(getattr(error, name, None) for name in ("cause", "controller_failure", "_base_exc")),
        error.__cause__ if type(error).__module__.startswith("ray.") else None,
    ]
    return next((root_cause(each) for each in inner if isinstance(each, BaseException)), error)


def one_line(error: BaseException) -> str:
    cause = root_cause(error)
    line = str(cause).strip().partition("\n")[0]
    return line if isinstance(cause, RaytstError) else f"{type(cause).__name__}: {line}"


def log_failure(folder: Location, text: str) -> None:
    """Add to the log that the driver prints. A full disk must not hide the failure itself."""
    with contextlib.suppress(RaytstError, OSError):
        file = folder / FAILURES
        before = file.read_bytes() if file.exists() else b""
        file.write_bytes(before + text.rstrip().encode(errors="backslashreplace") + b"\n")
