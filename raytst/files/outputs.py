"""Where results go: a terminal, a pipe, or a file whose ending chooses the format."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from raytst.console import note, printable
from raytst.errors import full_disk_named
from raytst.storage import Location
from raytst.tables import writing
from raytst.tables.table import TABLE_KINDS, NumberedRows, Table, cell_text, kind_of


@dataclass(frozen=True)
class Rows:
    """A table to write."""

    rows: Iterable[Sequence[Any]]
    columns: list[str]
    like: Table | None = None  # the input, whose format and column types are kept
    numbers: Sequence[str] = ()  # the new columns that hold numbers
    header: bool = True


def write_output(table: Rows, output: Location | None) -> None:
    kind, like = kind_of(output) if output else "", table.like
    headed = itertools.chain([table.columns] * table.header, table.rows)
    if output and kind == "xlsx":
        from raytst.tables.workbook import write_workbook

        with _path_of(output) as path:
            write_workbook(path, headed)
    elif output and kind == "parquet":
        with _path_of(output) as path:
            _write_parquet(table, path)
    elif "json" in (kind if kind in TABLE_KINDS or not like else like.kind):
        with _sink(output) as sink:
            writing.write_json_lines(sink, table.columns, table.rows)
    else:
        own = like.delimiter if like else ""
        delimiter = {"tsv": "\t", "tab": "\t", "csv": own.strip("\t@")}.get(kind, own)
        # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
        marked = like and like.encoding not in ("", "utf-8")
        with _sink(output, "utf-8-sig" if marked else "utf-8") as sink:
            writing.write_delimited(sink, headed, delimiter or ",")


def write_extended(
    table: Table | None,
    rows: NumberedRows,
    columns: list[str],
    numbers: Sequence[str],
    output: Location | None,
) -> None:
    """Write the rows of an input with more columns. A workbook stays the same workbook."""
    if table and table.kind == "xlsx":
        from raytst.tables import workbook

        if output and kind_of(output) == "xlsx" and (table.header or not numbers):
            with _path_of(output) as path:
                return workbook.extend_workbook(path, table, columns, rows)
        workbook.check_computed(table)
    header = not table or table.header or bool(numbers)  # figures need their names
    write_output(Rows((cells for _, cells in rows), columns, table, numbers, header), output)


def write_lines(lines: Iterable[str], output: Location | None) -> None:
    """Each line comes with its ending."""
    with _sink(output) as sink:
        for line in lines:
            sink.write(line)


def unique_names(names: Sequence[str], fixed: Sequence[str] = ()) -> list[str]:
    """A name that is taken gets a number. The `fixed` ones come last, and keep their names."""
    found: list[str] = []
    for name in names:
        options = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        found.append(next(o for o in options if o not in found and o.strip().lower() not in fixed))
        if found[-1] != name:
            note(f"There is already a column {name!r}, so the other is named {found[-1]!r}")
    return [*found, *fixed]


def _write_parquet(table: Rows, path: Path) -> None:
    """Parquet keeps its column types. Other tables have none, and give strings."""
    own = table.like.schema.types if table.like and table.like.schema else []
    new = [pa.float64() if n in table.numbers else pa.string() for n in table.columns[len(own) :]]
    as_text = [False] * len(own) + [kind == pa.string() for kind in new]
    rows = (
        [cell_text(c) if s and c is not None else c for c, s in zip(row, as_text, strict=True)]
        for row in table.rows
    )
    writing.write_parquet(path, pa.schema(zip(table.columns, own + new, strict=True)), rows)


@contextlib.contextmanager
def _path_of(output: Location) -> Iterator[Path]:
    """A file is replaced in one step. A device or a pipe is written directly."""
    is_device = os.path.exists(output.uri) and not os.path.isfile(output.uri)
    with full_disk_named(output) if is_device else output.staged() as draft:
        yield draft or Path(output.uri)


@contextlib.contextmanager
def _sink(output: Location | None, encoding: str = "utf-8") -> Iterator[Any]:
    if output:
        packed = output.name.lower().endswith(".gz")
        with _path_of(output) as path, writing.text_sink(path, packed, encoding) as sink:
            yield sink
        return
    if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    yield _Terminal() if sys.stdout.isatty() else sys.stdout


class _Terminal:
    def write(self, text: str) -> None:
        print(printable(text.replace("\r\n", "\n")), end="", flush=True)
