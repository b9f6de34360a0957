"""A table of any format: named columns, and a stream of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from raytst.storage import Location

TABLE_KINDS = frozenset(
    {"csv", "tsv", "tab", "jsonl", "ndjson", "json", "parquet", "arrow", "xlsx"}
)
Rows = Callable[[], Iterator[tuple[int, list[Any]]]]


@dataclass
class Table:
    """`rows` yields each row's line number and cells, and can be called again."""

    file: Location
    kind: str
    columns: list[str]  # "1", "2", ... without a header
    rows: Rows
    header: bool = True
    delimiter: str = ""
    title_rows: int = 0
    encoding: str = ""
    schema: pa.Schema | None = field(default=None, repr=False)
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by column
    nested: int = 0  # the last so many columns are parts of others, as `data.text` is of `data`
    parts: list[Rows] = field(default_factory=list)  # of `rows`, where they can be read apart

    def fitted(self, cells: list[Any], text: int) -> list[Any] | None:
        """One cell for each column, or None if that cannot be done without guessing."""
        width = len(self.columns)
        if len(cells) <= width:
            return cells + [None] * (width - len(cells))
        while len(cells) > width and not cell_text(cells[-1]).strip():
            cells = cells[:-1]
        if len(cells) > width and width == 2 and self.delimiter:
            # Beside one other column, the extra delimiters can only be the text's own.
            join = self.delimiter.join
            return [join(cells[:-1]), cells[-1]] if text == 0 else [cells[0], join(cells[1:])]
        return cells if len(cells) == width else None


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
