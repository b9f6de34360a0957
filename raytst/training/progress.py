"""Progress as a small file, which the driver can read from any node and any storage."""

import math
import time

from raytst.storage import Location

PROGRESS = "progress.json"


class ProgressFile:
    def __init__(self, folder: Location) -> None:
        self.file, self._written = folder / PROGRESS, -math.inf

    def __call__(self, phase: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._written > 1:
            self.file.write_json({"phase": phase, "done": done, "total": total})
            self._written = time.monotonic()
