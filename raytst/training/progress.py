"""Progress as a small file, which the driver can read from any node and any storage."""

import math
import time
from collections.abc import Sequence

from raytst.storage import Location
from raytst.training.phase import Phase

PROGRESS = "progress.json"


class ProgressFile:
    """Each of the `phases` is a `part` with a line of its own, as their steps differ in cost."""

    def __init__(self, folder: Location, phases: Sequence[Phase] = (), note: str = "") -> None:
        self._note = {"note": note} if note else {}
        self.file, self._phases, self._written = folder / PROGRESS, phases, -math.inf

    def __call__(self, phase: str, done: int, total: int) -> None:
        """`done` and `total` count the steps of all phases."""
        for each in self._phases:
            if each.name == phase:
                return self.write(phase, done, each.steps)
            done -= each.steps
        return self.write("", done, total)

    def write(self, part: str, done: int, total: int) -> None:
        if done in (0, total) or time.monotonic() - self._written > 1:
            self.file.write_json({"part": part, "done": done, "total": total} | self._note)
            self._written = time.monotonic()
