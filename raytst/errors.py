"""The errors that raytst raises on purpose."""

import contextlib
import difflib
import errno
import importlib
import os
from collections.abc import Iterable, Iterator
from types import ModuleType


class RaytstError(Exception):
    """A failure whose message says all there is to say. The command line shows no traceback."""


class UserError(RaytstError, ValueError):
    """A mistake in the user's files, flags or settings. The message names the cause and cure."""


class DivergedError(RaytstError):
    """A training loss stopped being finite."""


def quoted(names: Iterable[object]) -> str:
    """List names for a message. `repr` keeps control characters from reaching a terminal."""
    return ", ".join(repr(name) for name in names)


def unknown(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """The error for a name that is not among the valid ones, with the nearest as a hint."""
    valid = list(valid)
    nearest = difflib.get_close_matches(name, valid, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"unknown {kind} {name!r}.{hint} Choose from: {quoted(valid)}")


def damaged(folder: object, reason: str) -> UserError:
    return UserError(f"{folder}: is damaged: {reason}. Copy it again, or train it again.")


def check_version(folder: object, values: object, newest: int) -> None:
    """Refuse a stored model or run that this release cannot be sure to understand."""
    version = values.get("format_version") if isinstance(values, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(folder, "it states no format version")
    if version > newest:
        raise UserError(
            f"{folder}: has format version {version}, and this raytst reads up to {newest}. "
            "Upgrade raytst to open it."
        )


@contextlib.contextmanager
def full_disk_named(path: object) -> Iterator[None]:
    """pyarrow, and Ray around it, keep only the words of the system's error."""
    try:
        yield
    except Exception as error:
        reasons = [os.strerror(n) for n in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
        if isinstance(error, RaytstError) or not (found := [r for r in reasons if r in str(error)]):
            raise
        cure = "Make room, or choose another place."
        raise UserError(f"{path}: cannot be written ({found[0]}). {cure}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module of an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"this needs {module.split('.')[0]}, which is not installed. "
            f'In the raytst checkout, run: pip install ".[{extra}]"'
        ) from error
