"""The run folder, and the cache of stages inside it."""

import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from raytst.errors import UserError, check_version
from raytst.storage import Location, digest

FORMAT_VERSION = 1
MANIFEST, DONE, PROGRESS, METRICS = "run.json", "done.json", "progress.json", "metrics.jsonl"
FAILURES = "failures.log"


@dataclass(frozen=True)
class Stage:
    """A result that is named by its inputs. It exists once its done.json does."""

    folder: Location

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def done(self) -> bool:
        return (self.folder / DONE).exists()

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = (self.folder / DONE).read_json()
        return facts

    @property
    def files(self) -> Location:
        return self.folder / self.facts["files"]

    def build(self, make: Callable[[Location], dict[str, Any]]) -> "Stage":
        """Unless it is done, let `make` fill a folder and return facts about it.

        Each attempt has a folder of its own, so trials that race to one stage do no harm.
        """
        if not self.done:
            files = self.folder / uuid.uuid4().hex[:8]
            files.make_folder()
            facts = make(files)
            if not self.done:
                (self.folder / DONE).write_json(facts | {"files": files.name})
        return self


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
    def rows(self) -> Stage:
        return Stage(self.stages / "rows")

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
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def scores(self) -> Location:
        """Test scores, which a sweep or the demo writes once it has chosen its model."""
        return self.folder / "scores.json"

    @property
    def stages(self) -> Location:
        return self.folder / "stages"

    def stage(self, kind: str, *inputs: object) -> Stage:
        return Stage(self.stages / f"{kind}-{digest(*inputs)}")

    def finished(self, prefix: str) -> list[Stage]:
        stages = (Stage(child) for child in self.stages.children() if child.name.startswith(prefix))
        return [stage for stage in stages if stage.done]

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
        """Hold the run for this process. On an object store there is no lock to hold."""
        self.folder.make_folder()
        with contextlib.ExitStack() as stack:
            if not self.folder.is_remote:
                handle = os.open(self.folder.uri, os.O_RDONLY)
                stack.callback(os.close, handle)
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise UserError(
                        f"{self.folder}: another process is working on this run. Wait for it."
                    ) from None
                except OSError:
                    pass  # some network file systems cannot lock a folder
            self.check_free(request, resume)
            if not self.exists:
                manifest = {"format_version": FORMAT_VERSION, "corpus": corpus, "request": request}
                (self.folder / MANIFEST).write_json(manifest)
            for child in self.stages.children():
                if not Stage(child).done:
                    child.remove()
            yield


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Only what the run recorded is compared, so a setting added since does not count."""
    for name, value in old.items():
        if isinstance(value, dict) and isinstance(new.get(name), dict):
            yield from _differences(value, new[name])
        elif value != new.get(name):
            yield name, value, new.get(name)
