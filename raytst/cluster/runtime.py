"""Join a cluster, or start a private Ray that listens on loopback and calls nobody."""

import contextlib
import logging
import os
import secrets
import shutil
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants

from raytst.console import note
from raytst.errors import RaytstError, UserError

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it only once


@contextlib.contextmanager
def connect(address: str | None = None) -> Iterator[None]:
    """Use the Ray that this process already has, the one at an address, or a private one."""
    address = address or os.environ.get("RAY_ADDRESS")
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            if address and address != "local":
                stack.callback(ray.shutdown)
                _join(address)
            else:
                stack.enter_context(_private())
        _quieten()
        try:
            yield
        except Exception as error:
            if (own := own_error(error)) and own is not error:
                raise own from None
            raise


def _join(address: str) -> None:
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        try:
            if parts.scheme or not parts.port:
                raise ValueError("it must be the head's HOST:PORT, or auto")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        except (OSError, ValueError) as error:  # Ray itself would retry for minutes
            raise UserError(
                f"cannot join Ray at {address!r} ({error}). Check --address and RAY_ADDRESS, or "
                "leave both out to start a private Ray."
            ) from None
    try:
        ray.init(address, **_QUIET)  # type: ignore[arg-type]
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join Ray at {address!r}: {error}") from None


@contextlib.contextmanager
def _private() -> Iterator[None]:
    # Ray keeps sockets in here, and a socket's path may not be long.
    base = tempfile.gettempdir()
    scratch = Path(tempfile.mkdtemp(prefix="raytst-", dir=base if len(base) < 20 else "/tmp"))
    # A head asks the cloud metadata addresses where it runs, unless it finds this file in HOME.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token"),
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "RAY_TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` must outlast the new HOME
        **dict.fromkeys(
            ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"),
            "lo0" if sys.platform == "darwin" else "lo",
        ),
    }
    for_workers = {"env_vars": {"HOME": str(Path.home())}}
    failed = False
    try:
        with (
            mock.patch.dict(os.environ, settings),
            # Ray read these from the environment when it was imported. The second keeps SIGTERM
            # from printing a C++ stack.
            mock.patch.multiple(
                ray_constants, ENABLE_RAY_CLUSTER=False, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True
            ),
        ):
            try:
                with mock.patch.dict(os.environ, HOME=str(scratch)):
                    ray.init(
                        "local",
                        include_dashboard=False,
                        runtime_env=for_workers,
                        **_QUIET,  # type: ignore[arg-type]
                    )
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


def _quieten() -> None:
    warnings.filterwarnings("ignore", module=r"ray\.")
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    for name in ("ray", "ray.data", "ray.train", "ray.tune", "ray.serve"):
        logging.getLogger(name).setLevel(logging.ERROR)


def own_error(error: BaseException | None, depth: int = 0) -> RaytstError | None:
    """The raytst error, if any, inside the wrappers that Ray puts around a worker's exception."""
    if error is None or depth > 8:
        return None
    inner: Sequence[Any] = [
        getattr(error, "cause", None),
        *getattr(error, "worker_failures", {}).values(),
        getattr(error, "_base_exc", None),
        error.__cause__,
    ]
    if isinstance(error, RaytstError) and not isinstance(error, ray.exceptions.RayError):
        return error
    return next(filter(None, (own_error(each, depth + 1) for each in inner)), None)
