"""A large model behind an OpenAI-compatible API, as the teacher of `raytst pairs`."""

import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from raytst.console import note
from raytst.errors import RaytstError
from raytst.stages.base import Cluster, Facts, Store
from raytst.storage import Location, digest
from raytst.synthetic.answers import cleaned
from raytst.synthetic.chat import REJECTED, Chat, Unexplained
from raytst.synthetic.teachers import Keep, Task, Teacher, TeacherStage

_THREADS = 32  # requests that one actor keeps in flight, at most
# After so many unexplained rejections in a row, the fault is not with the texts.
_REJECTIONS_AT_FIRST, _REJECTIONS_LATER = 5, 20


@dataclass(frozen=True)
class ApiTeacher(TeacherStage):
    chat: Chat
    instructions: Mapping[str, str]  # by target
    concurrency: int = 1

    @property
    def identity(self) -> list[object]:
        """All that decides its answers."""
        return [self.chat.model, self.instructions]

    @property
    def id(self) -> str:
        return f"api-{digest(*self.identity)}"

    @property
    def key(self) -> str:
        return f"teacher-{self.id}"

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        return {"id": self.id, "targets": list(self.instructions)}

    def open(self, store: Store, cluster: Cluster) -> Teacher:
        return self

    @property
    def actors(self) -> int:
        return math.ceil(self.concurrency / _THREADS)

    def begin(self, tasks: Sequence[Task], keep: Keep) -> int:
        """Requests go one at a time until one is answered, so a wrong key or model stops early."""
        note(
            f"Sending {len(tasks):,} requests, {self.concurrency} at a time, to {self.chat.model} "
            f"at {self.chat.place}. Each holds text from the corpus, and may cost money."
        )
        asking, count = _Asking(self, keep, min(_REJECTIONS_AT_FIRST, len(tasks))), 0
        while not count or asking.rejected:
            asking.ask(tasks[count])
            count += 1
        return count

    def rewrite_in(self, task: Task, text: str) -> str:
        return cleaned(task.text, text, task.to)

    def answer(self, tasks: Sequence[Task], count: int, device: str, keep: Keep) -> None:
        asking = _Asking(self, keep, _REJECTIONS_LATER)
        with ThreadPoolExecutor(self.concurrency // self.actors) as pool:
            list(pool.map(asking.ask, tasks))
        if asking.rejected:
            keep(dict.fromkeys(asking.rejected, REJECTED))


class _Asking:
    """After a failure nothing more is sent, and the answers that are in flight are still kept."""

    def __init__(self, teacher: ApiTeacher, keep: Keep, most_rejections: int) -> None:
        self.rejected: list[Task] = []  # without a reason; stored once another text is answered
        self._teacher, self._keep, self._most = teacher, keep, most_rejections
        self._lock, self._failed = threading.Lock(), False

    def ask(self, task: Task) -> None:
        try:
            self._ask(task)
        except BaseException as error:
            self._failed = True
            if isinstance(error, RaytstError) and self._teacher.chat.dialect:
                hint = ", perhaps with a lower --concurrency" * ("(429)" in str(error))
                error.args = (f"{error} No answer is lost: go on with --resume{hint}.",)
            raise

    def _ask(self, task: Task) -> None:
        chat, instruction = self._teacher.chat, self._teacher.instructions[task.to]
        try:
            answer = chat.ask(instruction, task.text, lambda: not self._failed)
        except Unexplained:
            with self._lock:
                self.rejected.append(task)
                if len(self.rejected) >= self._most:
                    raise
            return
        if answer:
            with self._lock:
                rejected, self.rejected = [] if self._failed else self.rejected, []
            self._keep(dict.fromkeys(rejected, REJECTED) | {task: answer})
