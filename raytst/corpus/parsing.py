"""Parse a corpus's files into Arrow tables, in parts that any process can take."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from raytst.corpus.sources import CorpusFile, Row, RowReader
from raytst.corpus.splits import text_key
from raytst.errors import UserError
from raytst.storage import Location

_ROWS, _CHARACTERS = 10_000, 4_000_000  # of a table, at most
_NO_ROW = Row("", "")
SCHEMA = pa.schema(
    dict.fromkeys(Row._fields, pa.string())
    | {"key": pa.uint64()}  # of the text
    | {
        "whole_key": pa.uint64()
    }  # of the text, with its context, its rewrite and the pair's direction
    | {"skipped": pa.string()}  # why the row is skipped, if it is
)


class Part(NamedTuple):
    file: Location
    rows: RowReader

    def tables(self) -> Iterator[pa.Table]:
        rows = self.rows()
        while batch := list(_batch(rows)):
            yield as_table(batch)


Parsed = Iterator[pa.Table]  # in the files' order
Parser = Callable[[Sequence[Part]], Parsed]


def parts_of(files: Iterable[CorpusFile]) -> list[Part]:
    return [Part(each.file, rows) for each in files for rows in each.parts]


def in_turn(parts: Sequence[Part]) -> Parsed:
    return (table for part in parts for table in part.tables())


def size_of(file: Location) -> int | None:
    return (file.info().size or 0) if file.exists() else None


def numbered(
    numbers: pa.Table, parts: Sequence[Part], sizes: Mapping[Location, int | None]
) -> Iterator[pa.Table]:
    """On a worker, parse the parts with these numbers.

    If a part cannot be read there, a last row with no text counts the tables that were done.
    """
    for number in numbers["id"].to_pylist():
        part, done = parts[number], 0
        with contextlib.suppress(UserError, OSError):  # the driver will read it, and raise
            if size_of(part.file) == sizes[part.file]:
                for table in part.tables():
                    yield _of_part(number, table)
                    done += 1
                continue
        yield _of_part(number, pa.Table.from_pylist([{"key": done}], SCHEMA))


def _of_part(number: int, table: pa.Table) -> pa.Table:
    return table.append_column("part", pa.repeat(number, len(table)))


def gathered(tables: Iterable[pa.Table], parts: Sequence[Part]) -> Parsed:
    """On the driver, yield the tables of `numbered`, and parse whatever the workers could not."""
    for table in tables:
        for number in table["part"].unique().to_pylist():
            own = table.filter(pc.field("part") == number).drop_columns("part")
            yield own.drop_null()
            if own["text"].null_count:
                yield from itertools.islice(in_turn([parts[number]]), own["key"][-1].as_py(), None)


def as_table(given: Sequence[Row | str]) -> pa.Table:
    rows = [_NO_ROW if isinstance(row, str) else row for row in given]
    keys = [text_key(row.text) for row in rows]
    whole_keys = [
        text_key(row.context + row.text + row.rewrite + (row.rewrite and f"{row.style}>{row.to}"))
        if row.context or row.rewrite
        else key
        for row, key in zip(rows, keys, strict=True)
    ]
    reasons = [row if isinstance(row, str) else "" for row in given]
    return pa.table([*zip(*rows, strict=True), keys, whole_keys, reasons], schema=SCHEMA)


def cells_in(table: pa.Table) -> Iterator[tuple[str, ...]]:
    """The fields of each Row."""
    return zip(*(table[name].to_numpy().tolist() for name in Row._fields), strict=True)


def _batch(rows: Iterator[Row | str]) -> Iterator[Row | str]:
    size = 0
    for row in itertools.islice(rows, _ROWS):
        yield row
        if not isinstance(row, str):
            size += len(row.text) + len(row.context)
        if size > _CHARACTERS:
            return
