"""Which column holds the text, and which the style."""

import re
import shlex
import unicodedata
from functools import lru_cache
from typing import Any

from raytst.errors import UserError, quoted, unknown
from raytst.tables.table import Table, cell_text

TEXT_NAMES = {"text", "sentence", "review", "reviews", "comment", "content", "message"}
STYLE_NAMES = {
    "style",
    "label",
    "labels",
    "label_name",
    "gold_label",
    "sentiment",
    "class",
    "polarity",
}
MAX_STYLES = 64
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
_LIKELY_STYLES = 12  # a column with more values is a candidate only if no other is
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d*(e[+-]?\d\d?)?|e[+-]?\d\d?)")
_NOT_PROSE = re.compile(r"[\d\W]*|https?://\S*|(?=.*\d)[!-~]+")


class NoStyleColumn(UserError):
    pass


@lru_cache(maxsize=4096)
def normal_label(label: str) -> str:
    """Labels that differ only in case, in spacing, by a full stop or as 1 and 1.0 are one label."""
    label = " ".join(unicodedata.normalize("NFKC", label).lower().split()).replace("i̇", "i")  # İ
    if _NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return re.sub(r"(?<=[^\W\d])[.,;:]$", "", label)


def label_of(cell: Any) -> str:
    """A list of one label is that label."""
    return normal_label(cell_text(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell))


class Columns:
    def __init__(self, table: Table) -> None:
        self.table, self.names = table, [name.strip().lower() for name in table.columns]

    def named(self, name: str) -> int:
        names = self.names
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
        table = self.table
        if name is not None:
            whole = "+" not in name or name in table.columns
            return [self.named(part) for part in ([name] if whole else name.split("+"))]
        if {"user", "assistant"} <= {*table.nested}:
            raise UserError(
                f"{table.file}: holds chat messages. To learn from them as pairs, add --pairs "
                "user,assistant. To read one side, add --text-column user."
            )
        free = [column for column in range(len(self.names)) if column not in taken]
        prose = {column: _prose_size(self._values(column, table.head)) for column in free}
        known = [c for c in self._called(free, TEXT_NAMES) if prose[c] or len(table.head) < 3]
        if len(known) == 1 or len(free) == 1:
            return known or free
        free = [c for c in free if c not in self._called(free, STYLE_NAMES)] or free
        varied = [c for c in free if prose[c] and not _repeat(self._values(c, table.head))] or free
        most = max((prose[column] for column in varied), default=0)
        likely = [column for column in varied if most and prose[column] >= most / 3]
        if len(likely) == len(table.columns) > 1 and labelled:
            raise UserError(
                f"{table.file}: every column holds text, so each style seems to have a column: "
                f"{quoted(table.columns)}. If each row is a text and its rewrite, add --pairs "
                f"{shlex.quote(','.join(table.columns[:2]))}. If not, save each as a file, in one "
                "folder."
            )
        return [self._only(likely, "text")]

    def style(self, name: str | None, taken: list[int]) -> int:
        if name is not None:
            return self.named(name)
        free = [column for column in range(len(self.names)) if column not in taken]
        known = self._called(free, STYLE_NAMES)
        if len(known) == 1 and not self._called(known, {"class"}):
            return known[0]
        values = {c: self._values(c, self.table.sample) for c in free if c != self.split()}
        counts = {column: len({*values[column]}) for column in values}
        possible = [column for column in values if 2 <= counts[column] <= MAX_STYLES]
        repeating = [column for column in possible if _repeat(values[column])]
        likely = [column for column in repeating if counts[column] <= _LIKELY_STYLES]
        if len(known) == 1:  # `class` may be a product's, if it and another column hold words
            words = [c for c in {*known, *likely} if not all(map(_NOT_PROSE.fullmatch, values[c]))]
            return self._only(sorted(words) if known[0] in words else known, "style")
        return self._only(likely or repeating or (possible if len(free) == 1 else []), "style")

    def split(self) -> int | None:
        """A column named `split`, if it says which split each row is in."""
        named = self._called(list(range(len(self.names))), {"split"})
        return next(
            (c for c in named if {*self._values(c, self.table.head)} <= {*SPLIT_NAMES}), None
        )

    def _called(self, columns: list[int], names: set[str]) -> list[int]:
        """A nested column goes by the last part of its name."""
        return [column for column in columns if self.names[column].split(".")[-1] in names]

    def _values(self, column: int, rows: list[list[Any]]) -> list[str]:
        """The filled cells of a column, as labels. Of two columns, the second is the last cell."""
        place = -1 if column == 1 and len(self.names) == 2 and self.table.delimiter else column
        cells = (row[place] for row in rows if len(row) > column and row != self.table.columns)
        return [label for c in cells if not isinstance(c, dict) and (label := label_of(c))]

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


def _repeat(values: list[str]) -> bool:
    return len({*values}) <= min(MAX_STYLES, max(1, len(values) / 2))


def _prose_size(values: list[str]) -> int:
    """Bytes of text. Numbers, dates, ids, links and a few repeated words count for nothing."""
    if (
        len(values) > 3
        and _repeat(values)
        and all(re.fullmatch(r"\w+", v, re.ASCII) for v in values)
    ):
        return 0
    return sum(len(v.encode(errors="replace")) for v in values if not _NOT_PROSE.fullmatch(v[:200]))
