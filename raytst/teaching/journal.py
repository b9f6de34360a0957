"""Every answer that a teacher has given, kept beside the table, so that none is paid for twice."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from raytst.errors import UserError
from raytst.storage import Location
from raytst.teaching.answers import Answer
from raytst.teaching.sources import Source
from raytst.teaching.teachers import ApiTeacher, Teacher

BATCH = 128  # sources
_MANIFEST = "request.json"

Batch = tuple[int, list[Source]]  # with its number


@dataclass(frozen=True)
class Journal:
    table: Location
    kind: str = ""  # what its files' names start with, to set a judge's apart from a teacher's

    @property
    def folder(self) -> Location:
        return self.table.parent / f"{self.table.name}.answers"

    @classmethod
    def open(cls, table: Location, request: str, resume: bool) -> Self:
        """`request` is a digest of all that decides the answers."""
        journal = cls(table)
        manifest = journal.folder / _MANIFEST
        started = manifest.read_json() if manifest.exists() else {}
        if table.exists() and not (resume and journal._digest() in started.get("written", ())):
            cure = "Add rows with --resume, or choose" if started and not resume else "Choose"
            raise UserError(f"{table}: exists, and is not overwritten. {cure} a new --out.")
        if any(
            child.name != _MANIFEST and child.name[0] != "." for child in journal.folder.children()
        ):
            if not resume:
                raise UserError(f"{journal.folder}: holds answers. Go on with --resume.")
            if started.get("request") != request:
                raise UserError(
                    f"{journal.folder}: holds answers for another corpus, teacher or style. "
                    "Resume it without that change, or choose a new --out."
                )
        manifest.write_json(started | {"request": request})
        return journal

    def mark_written(self) -> None:
        """A table that a person has edited since is then told from one that may be replaced."""
        manifest = self.folder / _MANIFEST
        manifest.write_json(manifest.read_json() | {"written": [self._digest()]})

    def _digest(self) -> str:
        with self.table.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]

    def answers(self, batch: int) -> dict[int, Answer]:
        """By their places in the batch."""
        whole, parts = self._files(batch)
        files = [*[whole][: whole.exists()], *(f for f in parts.children() if f.name[0] != ".")]
        return {int(k): Answer(*v) for file in files for k, v in file.read_json().items()}

    def unanswered(self, batches: Iterable[Batch]) -> Iterator[tuple[int, list[Source], int]]:
        """The batches that lack answers, and how many."""
        for number, sources in batches:
            if missing := len({*range(len(sources))} - self.answers(number).keys()):
                yield number, sources, missing

    def fill(self, batch: int, sources: Sequence[Source], teacher: Teacher) -> None:
        """Ask for what is missing. An API's answers are each stored as they arrive."""
        (whole, parts), found = self._files(batch), self.answers(batch)
        missing = [row for row in range(len(sources)) if row not in found]

        def keep(index: int, answer: Answer) -> None:
            found[missing[index]] = answer
            if isinstance(teacher, ApiTeacher):
                (parts / f"{missing[index]}.json").write_json({missing[index]: answer})

        if missing:
            teacher.answer([sources[row] for row in missing], keep)
            whole.write_json(found)
            parts.remove()

    def _files(self, batch: int) -> tuple[Location, Location]:
        name = f"{self.kind}{batch:07}"
        return self.folder / f"{name}.json", self.folder / name
