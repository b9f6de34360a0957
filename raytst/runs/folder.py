"""The run folder."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from raytst.errors import UserError, check_version
from raytst.runs.objective import objective_of
from raytst.stages.base import Store
from raytst.storage import Location, locked

FORMAT_VERSION = 2
MANIFEST, METRICS, FAILURES, STUDY = "run.json", "metrics.jsonl", "failures.log", "masking.json"


@dataclass(frozen=True)
class Run:
    folder: Location

    @classmethod
    def open(cls, folder: Location) -> "Run":
        if not cls(folder).exists:
            raise UserError(f"{folder}: is not a run. Give the --out of train, sweep or demo.")
        check_version(folder, (folder / MANIFEST).read_json(), FORMAT_VERSION)
        return cls(folder)

    @property
    def exists(self) -> bool:
        return self.folder.is_folder() and (self.folder / MANIFEST).exists()

    @property
    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = (self.folder / MANIFEST).read_json()
        check_version(self.folder, manifest, FORMAT_VERSION)
        return manifest

    @property
    def request(self) -> dict[str, Any]:
        """What the run was started with, or nothing if there is no run."""
        return dict(self.manifest.get("request", {})) if self.exists else {}

    @property
    def objective(self) -> str:
        return objective_of(self.request)

    @property
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def scores(self) -> Location:
        """Test scores, which a sweep or the demo writes once it has chosen its model."""
        return self.folder / "scores.json"

    @property
    def store(self) -> Store:
        return Store(self.folder / "stages")

    def check_free(self, request: dict[str, Any], resume: bool) -> None:
        """Refuse to overwrite anything, or to resume a run that was asked for differently."""
        if not self.folder.exists() or (self.folder.is_folder() and not self.folder.children()):
            return
        if not self.exists:
            raise UserError(f"{self.folder}: exists and is not a run. Choose a new --out.")
        if not resume:
            raise UserError(
                f"{self.folder}: already holds a run. Continue it with --resume, or choose a "
                "new --out."
            )
        started = self.request
        started.pop("trials", None)  # a resumed sweep may have more
        for name, old, new in _differences(started, json.loads(json.dumps(request))):
            change = "another corpus" if name == "corpus" else f"{name}={old!r}, not {new!r}"
            raise UserError(
                f"{self.folder}: was started with {change}. Resume it without that change, or "
                "choose a new --out."
            )

    @contextlib.contextmanager
    def claimed(self, request: dict[str, Any], resume: bool, corpus: str) -> Iterator[None]:
        """Hold the run for this process, and make it if it is new."""
        with locked(self.folder):
            self.check_free(request, resume)
            if not self.exists:
                manifest = {"format_version": FORMAT_VERSION, "corpus": corpus, "request": request}
                (self.folder / MANIFEST).write_json(manifest)
            self.store.remove_unfinished()
            yield


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Only what both have is compared, so a setting added or renamed since does not count."""
    for name, value in old.items():
        # micro_batch changes no gradient, and may have to follow the hardware.
        if name == "micro_batch" or name not in new:
            continue
        if isinstance(value, dict) and isinstance(new.get(name), dict):
            yield from _differences(value, new[name])
        elif value != new.get(name):
            yield name, value, new.get(name)
