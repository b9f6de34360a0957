"""Which column holds the text, and which the style."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from raytst.errors import UserError, quoted, unknown
from raytst.tables.reading import STYLE_NAMES, TEXT_NAMES, Table, cell_text

MAX_STYLES = 64
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
}
_LIKELY_STYLES = 12  # a column with more values is a candidate only if no other is
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*(e[+-]?\d\d?)?|e[+-]?\d\d?)")
_MISSING = re.compile(r"nan|n/a|#n/a|#\S+[!?]")  # as pandas and spreadsheets write a gap
_NOT_PROSE = re.compile(r"[\d\W]*|https?://\S*|(?=.*\d)[!-~]+")


class NoStyleColumn(UserError):
    pass


@lru_cache(maxsize=4096)
def normal_label(label: str) -> str:
    """Labels that differ only in case, in spacing or as 1 and 1.0 are the same label."""
    label = " ".join(unicodedata.normalize("NFKC", label).lower().split())
    if _NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def is_missing(label: str) -> bool:
    return not label or bool(_MISSING.fullmatch(label))


@dataclass
class _Profile:
    filled: int = 0
    prose: int = 0  # bytes in cells that are not numbers, dates, ids or links
    values: set[str] = field(default_factory=set)  # up to MAX_STYLES + 1 of them


class Columns:
    def __init__(self, table: Table) -> None:
        self.table = table

    def named(self, name: str) -> int:
        names = [column.strip().lower() for column in self.table.columns]
        if self.table.columns.count(name) == 1:
            return self.table.columns.index(name)
        if names.count(name.strip().lower()) == 1:
            return names.index(name.strip().lower())
        if name.isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        if name.strip().lower() in names:
            raise UserError(f"{self.table.file}: two columns are named {name!r}. Give its number.")
        raise UserError(f"{self.table.file}: {unknown('column', name, self.table.columns)}")

    def text(self, name: str | None, taken: list[int]) -> list[int]:
        """`a+b` names two columns to be joined."""
        if name is not None:
            whole = "+" not in name or name in self.table.columns
            return [self.named(part) for part in ([name] if whole else name.split("+"))]
        free = [column for column in range(len(self.table.columns)) if column not in taken]
        known = self._called(free, TEXT_NAMES)
        if len(known) == 1 or len(free) == 1:
            return known or free
        free = [c for c in free if c not in self._called(free, STYLE_NAMES)] or free
        varied = [c for c in free if self._profiles[c].prose and not self._repeats(c)] or free
        most = max((self._profiles[column].prose for column in varied), default=0)
        likely = [c for c in varied if most and self._profiles[c].prose >= most / 3]
        return [self._only(likely, "text")]

    def style(self, name: str | None, taken: list[int]) -> int:
        if name is not None:
            return self.named(name)
        free = [column for column in range(len(self.table.columns)) if column not in taken]
        known = self._called(free, STYLE_NAMES)
        if len(known) == 1:
            return known[0]
        counts = {column: len(self._profiles[column].values) for column in free}
        possible = [c for c in free if 2 <= counts[c] <= MAX_STYLES and c != self.split]
        repeating = [column for column in possible if self._repeats(column)]
        likely = [column for column in repeating if counts[column] <= _LIKELY_STYLES]
        return self._only(likely or repeating or (possible if len(free) == 1 else []), "style")

    @cached_property
    def split(self) -> int | None:
        """A column named `split`, if it says which split each row is in."""
        for column in self._called(range(len(self.table.columns)), frozenset({"split"})):
            if self._profiles[column].values <= SPLIT_NAMES.keys():
                return column
        return None

    def _called(self, columns: range | list[int], names: frozenset[str]) -> list[int]:
        return [column for column in columns if self.table.columns[column].strip().lower() in names]

    def _repeats(self, column: int) -> bool:
        profile = self._profiles[column]
        return len(profile.values) <= min(MAX_STYLES, max(1, profile.filled / 2))

    def _only(self, candidates: list[int], role: str) -> int:
        if len(candidates) == 1:
            return candidates[0]
        names = [self.table.columns[column] for column in candidates]
        start = f"{self.table.file}: cannot tell which column holds the {role}"
        if not names:
            raise (NoStyleColumn if role == "style" else UserError)(
                f"{start}. The columns are {quoted(self.table.columns[:20])}.\n"
                f"Name it with --{role}-column. Each row needs a text, and one of 2 to "
                f"{MAX_STYLES} styles."
            )
        example = names[-1] if names[-1].isidentifier() or names[-1].isdigit() else repr(names[-1])
        raise UserError(
            f"{start}: {quoted(names[:-1])} and {names[-1]!r} "
            f"{'both' if len(names) == 2 else 'all'} could.\n"
            f"Choose one, for example: --{role}-column {example}"
        )

    @cached_property
    def _profiles(self) -> list[_Profile]:
        """Every row is looked at, since a file sorted by style shows only one at its top."""
        profiles = [_Profile() for _ in self.table.columns]
        for index, (_, cells) in enumerate(self.table.rows()):
            if cells == self.table.columns:
                continue
            if len(profiles) == 2 and len(cells) > 2:
                cells = [cells[0], cells[-1]]
            for profile, cell in zip(profiles, cells, strict=False):
                if not (value := cell_text(cell).strip()):
                    continue
                profile.filled += 1
                if len(profile.values) <= MAX_STYLES:
                    profile.values.add(normal_label(value[:200]))
                if index < 5000 and not _NOT_PROSE.fullmatch(value[:200]):
                    profile.prose += len(value.encode(errors="replace"))
        return profiles
