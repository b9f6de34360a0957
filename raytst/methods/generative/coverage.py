"""What a generator's training pairs held, and so what it can be trusted to read."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from raytst.migrations import COVERAGE, coverage_of
from raytst.text.scripts import script_of


@dataclass(frozen=True)
class Coverage:
    scripts: list[str]
    contexts: bool  # whether any pair had a context

    @classmethod
    def load(cls, folder: Path) -> Self:
        file = folder / COVERAGE
        return cls(**(json.loads(file.read_bytes()) if file.exists() else coverage_of(folder)))

    def save(self, folder: Path) -> None:
        (folder / COVERAGE).write_text(json.dumps(asdict(self)))

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(sorted({*self.scripts, *other.scripts}), self.contexts or other.contexts)

    def share(self, text: str) -> float:
        """Of the text's letters, the share in a script that was learnt."""
        known = [script_of(letter) in self.scripts for letter in text if letter.isalpha()]
        return sum(known) / len(known) if known else 1.0
