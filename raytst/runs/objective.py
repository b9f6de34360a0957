"""The dev score that chooses a run's checkpoints, and a sweep's winner."""

from collections.abc import Callable, Mapping
from typing import Any

from raytst.console import warn
from raytst.errors import UserError

JOINT, USABLE = "joint", "usable"


def objective_of(request: Mapping[str, Any]) -> str:
    return str(request.get("objective", JOINT))


def choose_objective(
    quality: bool | None,
    check: Callable[[], object],
    started: Mapping[str, Any],
) -> str:
    """`quality` is None where the user has not said, and `check` raises if it is unavailable.

    `started` is a resumed run's request.
    """
    if started:
        if quality not in (None, objective_of(started) == USABLE):
            raise UserError(
                f"the run was started with{'out' * bool(quality)} quality. Resume it as it was. "
                "`raytst calibrate MODEL --corpus CORPUS` adds a judge to a finished model."
            )
        return objective_of(started)
    if quality is False:
        return JOINT
    try:
        check()
    except UserError as error:
        if quality:
            raise
        warn(f"{error} The model will have no judge.")
        return JOINT
    return USABLE
