"""What a stage declares, so that the pipeline can build it on Ray and keep it."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pyarrow as pa

from raytst.storage import Location

DONE = "done.json"
Facts = dict[str, Any]


class Stage(ABC):
    @property
    @abstractmethod
    def key(self) -> str:
        """Its folder's name, which holds a digest of all that its result depends on."""

    @property
    def needs(self) -> Sequence["Stage"]:
        return ()

    def check(self) -> None:  # noqa: B027
        """Refuse a wrong setting before a run is made, which would then refuse the right one."""


class Shards(Protocol):
    """Tables that the cluster works on side by side: a Ray Dataset, seen from outside Ray."""

    def map(self, function: Callable[..., pa.Table], *arguments: Any) -> Self: ...

    def feed(self, actor: type, *arguments: Any) -> None:
        """Give the rows to actors made of `arguments` and a function that names its device."""

    def kept(self) -> Self:
        """Computed now, to be read more than once."""

    def tables(self) -> Iterable[pa.Table]: ...

    def write(self, folder: Location) -> None: ...


class Cluster(Protocol):
    """What a stage can have Ray do for it."""

    def read(self, folder: Location) -> Shards: ...

    def run_actors(
        self, label: str, table: pa.Table, actor: type, *arguments: Any, actors: int | None = None
    ) -> Iterator[pa.Table]:
        """What a pool of actors makes of the table, a batch at a time, with a progress bar.

        Each is made of `arguments` and a function that names its device. The pool fills the
        cluster, GPUs first, unless a number of `actors` is given. Those get no GPU.
        """

    def train(self, method: str, settings: Mapping[str, Any], name: str) -> Location:
        """Train another method on the run's corpus, into the run's folder `name`."""

    def teacher(self, model: Location) -> Any:
        """A stored model as a `Teacher` of raytst.synthetic."""


class DriverStage(Stage):
    """Built by the driver, which can give work on shards to the cluster."""

    @abstractmethod
    def build(self, store: "Store", folder: Location, cluster: Cluster) -> Facts: ...


class TaskStage(Stage):
    """Built on one CPU or a share of a GPU, beside the other tasks whose needs are met."""

    @abstractmethod
    def build(self, store: "Store", folder: Location, device: str) -> Facts: ...


@dataclass(frozen=True)
class _Rows(Stage):
    """The corpus itself, which the pipeline writes before any other stage."""

    key = "rows"


ROWS = _Rows()


@dataclass(frozen=True)
class Store:
    """A run's stages. One exists once its done.json does."""

    folder: Location

    @property
    def styles(self) -> list[str]:
        return list(self.facts(ROWS)["styles"])

    @property
    def targets(self) -> list[str] | None:
        """The styles to write, where that is not all of them."""
        targets: list[str] | None = self.facts(ROWS).get("targets")
        return targets

    def has(self, stage: Stage) -> bool:
        return (self.folder / stage.key / DONE).exists()

    def facts(self, stage: Stage) -> Facts:
        return dict((self.folder / stage.key / DONE).read_json())

    def files(self, stage: Stage) -> Location:
        return self.folder / stage.key / self.facts(stage)["files"]

    def files_of_any(self, prefix: str) -> Location | None:
        """The files of some stage whose key starts so."""
        for child in self.folder.children():
            if child.name.startswith(prefix) and (child / DONE).exists():
                return child / (child / DONE).read_json()["files"]
        return None

    def add(self, stage: Stage, build: Callable[[Location], Facts]) -> None:
        """Each attempt has a folder of its own, so trials that race to one stage do no harm."""
        if not self.has(stage):
            files = self.folder / stage.key / uuid.uuid4().hex[:8]
            files.make_folder()
            facts = build(files)
            if not self.has(stage):
                (files.parent / DONE).write_json(facts | {"files": files.name})

    def remove_unfinished(self) -> None:
        for child in self.folder.children():
            if not (child / DONE).exists():
                child.remove()
