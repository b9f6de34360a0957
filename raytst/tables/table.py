"""A table of any format: named columns, and a stream of rows."""

import heapq
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from raytst.errors import UserError
from raytst.storage import Location

TABLE_KINDS = {"csv", "tsv", "tab", "jsonl", "ndjson", "json", "parquet", "arrow", "xlsx"}
MAX_LINE = 1_000_000  # characters, of a line and of a cell
HEAD_ROWS, _SAMPLE_ROWS = 500, 5000
NumberedRows = Iterator[tuple[int, list[Any]]]  # each row's line number, and its cells


@dataclass
class Table:
    file: Location
    kind: str
    columns: list[str]  # "1", "2", ... without a header
    rows: Callable[[], NumberedRows]
    head: list[list[Any]] = field(default_factory=list)  # the first rows that are not empty
    header: bool = True
    header_line: int = 0
    title_rows: int = 0
    delimiter: str = ""
    encoding: str = ""
    sheet: str = ""  # its name, in a workbook
    schema: pa.Schema | None = None
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by column
    nested: list[str] = field(default_factory=list)  # last columns, which are parts of others
    parts: list[Callable[[], NumberedRows]] = field(default_factory=list)  # to read in parallel
    scattered: Callable[[], NumberedRows] | None = None  # some rows, for less than a whole pass
    sampled_from: "Table | None" = None  # a table like this one, whose sample stands for both
    # How the file reads if its rows have no labels, where that is another reading than this one.
    unlabelled: "Table | None" = None

    @cached_property
    def sample(self) -> list[list[Any]]:
        """Rows from all over the file, which may be sorted. Except in Parquet, it costs a pass."""
        if len(self.head) < HEAD_ROWS:
            return self.head
        if self.sampled_from and self.sampled_from is not self:
            return self.sampled_from.sample
        chance, rows = random.Random(0), (cells for _, cells in (self.scattered or self.rows)())
        return heapq.nsmallest(_SAMPLE_ROWS, rows, key=lambda _: chance.random())

    @property
    def own_columns(self) -> list[str]:
        return self.columns[: len(self.columns) - len(self.nested)]

    def fitted(self, cells: list[Any], text: int | None = None) -> list[Any] | None:
        """One cell for each column, or None if the row has more filled cells than that."""
        width = len(self.columns)
        while len(cells) > width and not cell_text(cells[-1]).strip():
            cells = cells[:-1]
        if len(cells) > width == 2 and self.delimiter and text is not None:
            # Beside a single other column, the extra delimiters can only belong to the text.
            join = self.delimiter.join
            return [join(cells[:-1]), cells[-1]] if text == 0 else [cells[0], join(cells[1:])]
        return cells + [None] * (width - len(cells)) if len(cells) <= width else None

    def text(self, line: int, cells: list[Any], column: int) -> str:
        """A cell that must hold one text."""
        if not isinstance(text := cells[column], str):
            text = text[0] if isinstance(text, list) and len(text) == 1 else text
            if text and isinstance(text, list | dict):
                raise UserError(
                    f"{self.file}, line {line}: the column {self.columns[column]!r} holds lists or "
                    "objects. Give each text a row of its own, or choose another column."
                )
            text = cell_text(None if text in ([], {}) else text)
        if len(text) > MAX_LINE:
            raise too_long(f"{self.file}, line {line}")
        return text


def too_long(place: str) -> UserError:
    return UserError(f"{place}: is over the limit of {MAX_LINE:,} characters. Split that text.")


def kind_of(file: Location) -> str:
    return file.name.lower().removesuffix(".gz").removesuffix(".zip").rpartition(".")[2]


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
