"""Join a cluster, or start a private Ray that listens on loopback and makes no outside call."""

import contextlib
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, MutableMapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private import parameter, ray_constants, services

from raytst.cluster.failures import root_cause
from raytst.cluster.resources import PRIVATE_LABEL
from raytst.console import note
from raytst.errors import RaytstError, UserError

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_START_TRIES = 3
_SYSTEM_CONFIG = {
    # The driver's exporter outlives ray.shutdown, and can abort the process at exit.
    "enable_metrics_collection": False,
    "preload_python_modules": ["raytst.cluster.preload"],
}
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it only once


def cluster_address(address: str | None) -> str | None:
    """None means a private Ray. A URL in RAY_ADDRESS is meant for `ray job`, and is ignored."""
    found = os.environ.get("RAY_ADDRESS", "")
    address = address or ("" if found.startswith(("http://", "https://")) else found)
    return None if address in ("", "local") else address


@contextlib.contextmanager
def connect(address: str | None = None) -> Iterator[None]:
    """Use the Ray that this process already has, the one at an address, or a private one."""
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            if address := cluster_address(address):
                stack.callback(ray.shutdown)
                _join(address)
            else:
                stack.enter_context(_private())
        _silence_ray()
        try:
            yield
        except Exception as error:
            if isinstance(cause := root_cause(error), RaytstError) and cause is not error:
                raise cause from None
            raise


@contextlib.contextmanager
def changed(values: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    """Set environment variables, or a module's variables, and restore them on leaving."""
    before = {name: values[name] for name in changes if name in values}
    values.update(changes)
    try:
        yield
    finally:
        for name in changes:
            values.pop(name, None)
        values.update(before)


def _join(address: str) -> None:
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        try:
            if parts.scheme or not parts.port:
                raise ValueError("it must be the head's HOST:PORT, or auto; a URL is for `ray job`")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        except (OSError, ValueError) as error:  # Ray itself would retry for minutes
            raise UserError(
                f"cannot join Ray at {address!r} ({error}). Check --address and RAY_ADDRESS, or "
                "leave both out to start a private Ray."
            ) from None
    try:
        with changed(os.environ, {"RAY_ADDRESS": address}):  # `auto` would read a URL there
            ray.init(address, **_QUIET)  # type: ignore[arg-type]
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join Ray at {address!r}: {error}") from None


@contextlib.contextmanager
def _private() -> Iterator[None]:
    if os.environ.get("RAY_ADDRESS", "").startswith("http"):
        note("RAY_ADDRESS is a URL for `ray job submit`, so this command runs on this machine.")
    # Ray keeps sockets in here, and a socket's path may not be long.
    base = tempfile.gettempdir()
    scratch = Path(tempfile.mkdtemp(prefix="raytst-", dir=base if len(base) < 20 else "/tmp"))
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
        "RAY_ADDRESS": "",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process to watch for lost nodes
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # each report waits for the next check
        "REPORTER_UPDATE_INTERVAL_MS": "600000",  # the node's statistics, for a dashboard
        "RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token"),
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "RAY_TMPDIR": str(scratch),
        **dict.fromkeys(
            ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"),
            "lo0" if sys.platform == "darwin" else "lo",
        ),
    }
    # Ray read these from the environment when it was imported. The second keeps SIGTERM from
    # printing a C++ stack.
    constants = {"ENABLE_RAY_CLUSTER": False, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True}
    # Even with no dashboard, Ray's API server asks the cloud metadata addresses where it runs, and
    # ray.init has no switch for that process.
    no_api_server = {"start_api_server": lambda *_, **__: ("", None)}
    # Nor has it one for the autoscaler and the relay of workers' logs, which would poll in vain.
    no_monitors = partial(parameter.RayParams, no_monitor=True, include_log_monitor=False)  # type: ignore[arg-type]
    failed = False
    try:
        with changed(os.environ, settings), changed(vars(ray_constants), constants):
            try:
                with (
                    changed(vars(services), no_api_server),
                    changed(vars(parameter), {"RayParams": no_monitors}),
                ):
                    _start()
                yield
            finally:
                ray.shutdown()
    except Exception as error:
        failed = not isinstance(error, RaytstError)
        raise
    finally:
        if failed:
            note(f"Ray's logs are kept in {scratch}")
        else:
            shutil.rmtree(scratch, ignore_errors=True)


def _start() -> None:
    """Ray's agent has a fixed 15 s to report, which it can miss on a busy machine."""
    for attempt in range(1, _START_TRIES + 1):
        try:
            ray.init(
                "local",
                include_dashboard=False,
                labels={PRIVATE_LABEL: "true"},
                _system_config=_SYSTEM_CONFIG,
                **_QUIET,  # type: ignore[arg-type]
            )
            return
        except Exception as error:  # Ray raises a bare Exception
            if "timed out" not in str(error).lower():
                raise
            ray.shutdown()
            if attempt < _START_TRIES:
                note("Ray did not start in time. Trying again.")
    raise too_busy(f"Ray did not start in {_START_TRIES} tries")


def too_busy(problem: str) -> RaytstError:
    return RaytstError(
        f"{problem}. This machine has a load of {os.getloadavg()[0]:.0f} on {os.cpu_count()} "
        "cores. Try again when it is less busy."
    )


def _silence_ray() -> None:
    warnings.filterwarnings("ignore", module=r"ray\.")
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    for name in ("ray", "ray.data", "ray.train", "ray.tune", "ray.serve"):
        logging.getLogger(name).setLevel(logging.ERROR)
