"""Which column holds the text, and which the style."""

import itertools
import re
import shlex
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from raytst.errors import UserError, quoted, unknown
from raytst.tables.table import Table, cell_text

TEXT_NAMES = frozenset({"text", "sentence", "review", "reviews", "comment", "content", "message"})
STYLE_NAMES = frozenset(
    {"style", "label", "labels", "label_name", "gold_label", "sentiment", "class", "polarity"}
)
MAX_STYLES = 64
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
_LIKELY_STYLES = 12  # a column with more values is a candidate only if no other is
_SAMPLE = 5000  # rows
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*(e[+-]?\d\d?)?|e[+-]?\d\d?)")
_NOT_PROSE = re.compile(r"[\d\W]*|https?://\S*|(?=.*\d)[!-~]+")


class NoStyleColumn(UserError):
    pass


@lru_cache(maxsize=4096)
def normal_label(label: str) -> str:
    """Labels that differ only in case, in spacing or as 1 and 1.0 are the same label."""
    label = " ".join(unicodedata.normalize("NFKC", label).lower().split()).replace("i̇", "i")  # İ
    if _NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def label_of(cell: Any) -> str:
    """A list of one label is that label."""
    return normal_label(cell_text(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell))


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

    def text(self, name: str | None, taken: list[int], labelled: bool = False) -> list[int]:
        """`a+b` names two columns to be joined."""
        if name is not None:
            whole = "+" not in name or name in self.table.columns
            return [self.named(part) for part in ([name] if whole else name.split("+"))]
        free = [column for column in range(len(self.table.columns)) if column not in taken]
        sample = [cells for _, cells in itertools.islice(self.table.rows(), 200)]
        known = [c for c in self._called(free, TEXT_NAMES) if not _holds_no_text(sample, c)]
        if len(known) == 1 or len(free) == 1:
            return known or free
        free = [c for c in free if c not in self._called(free, STYLE_NAMES)] or free
        varied = [c for c in free if self._profiles[c].prose and not self._repeats(c)] or free
        most = max((self._profiles[column].prose for column in varied), default=0)
        likely = [c for c in varied if most and self._profiles[c].prose >= most / 3]
        if len(likely) == len(self.table.columns) > 1 and labelled:
            raise UserError(
                f"{self.table.file}: every column holds text, so each style seems to have a "
                f"column: {quoted(self.table.columns)}. If each row is a text and its rewrite, "
                f"add --pairs {shlex.quote(','.join(self.table.columns[:2]))}. If not, save each "
                "as a file, in one folder."
            )
        return [self._only(likely, "text")]

    def style(self, name: str | None, taken: list[int]) -> int:
        if name is not None:
            return self.named(name)
        free = [column for column in range(len(self.table.columns)) if column not in taken]
        known = self._called(free, STYLE_NAMES)
        if len(known) == 1 and not self._called(known, frozenset({"class"})):
            return known[0]
        counts = {column: len(self._profiles[column].values) for column in free}
        possible = [c for c in free if 2 <= counts[c] <= MAX_STYLES and c != self.split]
        repeating = [column for column in possible if self._repeats(column)]
        likely = [column for column in repeating if counts[column] <= _LIKELY_STYLES]
        if len(known) == 1:  # `class` may be a product's, if it and another column hold words
            rivals = [
                c for c in likely if self._profiles[c].prose and self._profiles[known[0]].prose
            ]
            return self._only(sorted({*known, *rivals}), "style")
        return self._only(likely or repeating or (possible if len(free) == 1 else []), "style")

    @cached_property
    def split(self) -> int | None:
        """A column named `split`, if it says which split each row is in."""
        for column in self._called(range(len(self.table.columns)), frozenset({"split"})):
            if self._profiles[column].values <= SPLIT_NAMES.keys():
                return column
        return None

    def _called(self, columns: range | list[int], names: frozenset[str]) -> list[int]:
        """A nested column goes by its last name."""
        return [c for c in columns if self.table.columns[c].strip().lower().split(".")[-1] in names]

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
        pairs = role == "text" and len(names) == 2
        example = names[-1] if names[-1].isidentifier() or names[-1].isdigit() else repr(names[-1])
        raise UserError(
            f"{start}: {quoted(names[:-1])} and {names[-1]!r} "
            f"{'both' if len(names) == 2 else 'all'} could.\n"
            f"Choose one, for example: --{role}-column {example}"
            + f"\nIf one is a rewrite of the other: --pairs {shlex.quote(','.join(names))}"
            * pairs
        )

    @cached_property
    def _profiles(self) -> list[_Profile]:
        """A file sorted by style shows only one at its top, so it is read until it tells."""
        profiles = [_Profile() for _ in self.table.columns]
        for index, (_, cells) in enumerate(self.table.rows()):
            if index and index % _SAMPLE == 0 and self._tells(profiles):
                break
            if cells == self.table.columns:
                continue
            if len(profiles) == 2 and len(cells) > 2:
                cells = [cells[0], cells[-1]]
            for profile, cell in zip(profiles, cells, strict=False):
                if isinstance(cell, dict) or not (value := cell_text(cell).strip()):
                    continue
                profile.filled += 1
                if len(profile.values) <= MAX_STYLES:
                    profile.values.add(normal_label(value[:200]))
                if index < _SAMPLE and not _NOT_PROSE.fullmatch(value[:200]):
                    profile.prose += len(value.encode(errors="replace"))
        return profiles

    def _tells(self, profiles: list[_Profile]) -> bool:
        """Whether one column alone can still be the style, and has shown that it may be."""
        left = [profile for profile in profiles if len(profile.values) <= MAX_STYLES]
        has_split = self._called(range(len(profiles)), frozenset({"split"}))
        return len(left) == 1 and 2 <= len(left[0].values) <= left[0].filled / 2 and not has_split


def _holds_no_text(sample: list[list[Any]], column: int) -> bool:
    """Whatever its name, a column of numbers or of objects is not the text."""
    cells = [cell for cells in sample for cell in cells[column : column + 1] if cell_text(cell)]
    return len(cells) > 2 and all(
        isinstance(cell, dict) or re.fullmatch(r"[\d.,\s]+", cell_text(cell)) for cell in cells
    )
