"""What a teacher is, and the stages that provide one: a stored model, or a method to train."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from raytst import english
from raytst.errors import UserError
from raytst.stages.base import Cluster, DriverStage, Facts, Store
from raytst.storage import Location, digest


class Task(NamedTuple):
    """A sentence for a teacher to rewrite."""

    text: str
    to: str
    context: str = ""

    @property
    def key(self) -> str:
        return digest(*self)


class Answer(NamedTuple):
    texts: list[str]  # the teacher's rewrites, best first, as it gave them
    fault: str = ""  # why there is none, if the teacher says so
    tokens_in: int = 0
    tokens_out: int = 0


Keep = Callable[[Mapping[Task, Answer]], None]  # stores answers, as soon as they are given


class Teacher(Protocol):
    @property
    def actors(self) -> int | None:
        """How many may ask it at once, or None for as many as the cluster has room for."""

    def begin(self, tasks: Sequence[Task], keep: Keep) -> int:
        """On the driver, before the actors start. Returns how many tasks it answered there."""

    def answer(self, tasks: Sequence[Task], count: int, device: str, keep: Keep) -> None:
        """Give each task up to `count` rewrites."""

    def rewrite_in(self, task: Task, text: str) -> str:
        """The rewrite in one of an answer's texts, without any talk around it."""


class TeacherStage(DriverStage):
    """Its facts are the teacher's `id`, and the `targets` that it writes."""

    @abstractmethod
    def open(self, store: Store, cluster: Cluster) -> Teacher: ...


class _ModelStage(TeacherStage):
    def _describe(self, model: Location) -> Facts:
        folder = model if (model / "model.json").exists() else model / "model"
        card = (folder / "model.json").read_json()
        return {"id": card["id"], "targets": card.get("targets") or card["styles"]}


@dataclass(frozen=True)
class StoredTeacher(_ModelStage):
    name: str

    @property
    def key(self) -> str:
        return f"teacher-{digest(self.name)}"

    def check(self) -> None:
        model = english.located(self.name)
        places = (model, model / "model") if not is_api(self.name) and model.is_folder() else ()
        if not any((place / "model.json").exists() for place in places):
            raise UserError(
                f"teacher={self.name}: is no model, and no method that needs no pairs. For an API, "
                "make the pairs with `raytst pairs`, and train on those."
            )

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        return self._describe(english.located(self.name))

    def open(self, store: Store, cluster: Cluster) -> Teacher:
        teacher: Teacher = cluster.teacher(english.located(self.name))
        return teacher


@dataclass(frozen=True)
class TrainedTeacher(_ModelStage):
    """It is trained on the run's corpus, into the run's folder `teacher`."""

    method: str
    settings: Mapping[str, Any]

    @property
    def key(self) -> str:
        return f"teacher-{digest(self.method)}"

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        return self._describe(cluster.train(self.method, self.settings, "teacher"))

    def open(self, store: Store, cluster: Cluster) -> Teacher:
        teacher: Teacher = cluster.teacher(store.folder.parent / "teacher")
        return teacher


def is_api(teacher: str) -> bool:
    return teacher.lower().startswith(("http://", "https://"))
