"""Every answer that a teacher has given, stored as it arrives, so that none is asked for twice."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from raytst.storage import Location
from raytst.synthetic.teachers import Answer, Task


@dataclass(frozen=True)
class AnswerCache:
    folder: Location

    def keep(self, answers: Mapping[Task, Answer]) -> None:
        """Each call writes a file of its own, so any number of actors can call at once."""
        self._write({task.key: answer for task, answer in answers.items()})

    def read(self) -> dict[str, Answer]:
        """By the key of the task."""
        stored = (file.read_json() for file in self._files())
        return {key: Answer(*answer) for answers in stored for key, answer in answers.items()}

    def compact(self) -> None:
        if len(files := self._files()) > 1:
            self._write(self.read())
            for file in files:
                file.remove()

    def _write(self, answers: Mapping[str, Answer]) -> None:
        (self.folder / f"{uuid.uuid4().hex}.json").write_json(answers)

    def _files(self) -> list[Location]:
        return [file for file in self.folder.children() if not file.name.startswith(".")]
