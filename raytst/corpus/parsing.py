"""Parse a corpus's files into Arrow tables, in parts that any process can take."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raytst.corpus.sources import CorpusFile, Row, RowReader
from raytst.corpus.splits import text_key
from raytst.errors import UserError
from raytst.storage import Location

TABLE_ROWS, _CHARACTERS = 10_000, 4_000_000  # of a table, at most
_PLACES_A_PART = 1 << 36
_NO_ROW = Row("", "")
SCHEMA = pa.schema(
    dict.fromkeys(Row._fields, pa.string())
    | {"key": pa.uint64()}  # of the text
    | {"whole_key": pa.uint64()}  # of the text with its context, rewrite and direction
    | {"skipped": pa.string()}  # why the row is skipped, if it is
    | {"place": pa.int64()}  # rises through the corpus, with a gap after each part
)


class Part(NamedTuple):
    file: Location
    rows: RowReader
    number: int

    def tables(self) -> Iterator[pa.Table]:
        rows, place = self.rows(), self.number * _PLACES_A_PART
        while batch := list(_batch(rows)):
            yield _as_table(batch, place)
            place += len(batch)


def parts_of(files: Iterable[CorpusFile]) -> list[Part]:
    numbers = itertools.count()
    return [Part(each.file, rows, next(numbers)) for each in files for rows in each.parts]


def size_of(file: Location) -> int | None:
    return (file.info().size or 0) if file.exists() else None


def parse_numbered(
    numbers: pa.Table, parts: Sequence[Part], sizes: Mapping[Location, int | None]
) -> Iterator[pa.Table]:
    """On a worker, parse the parts with these numbers.

    A part that cannot be read there gives a row that has no text, and the part's number as its key.
    """
    for number in numbers["id"].to_pylist():
        part = parts[number]
        with contextlib.suppress(UserError, OSError):  # the driver will read it, and raise
            if size_of(part.file) == sizes[part.file]:  # and not another file at the same path
                yield from part.tables()
                continue
        yield pa.Table.from_pylist([{"key": number}], SCHEMA)


def failed_parts(table: pa.Table) -> list[int]:
    return list(table["key"].filter(table["text"].is_null()).to_pylist())


def _as_table(given: Sequence[Row | str], place: int) -> pa.Table:
    rows = [_NO_ROW if isinstance(row, str) else row for row in given]
    keys = [text_key(row.text) for row in rows]
    whole_keys = [
        text_key(row.context + row.text + row.rewrite + (row.rewrite and f"{row.style}>{row.to}"))
        if row.context or row.rewrite
        else key
        for row, key in zip(rows, keys, strict=True)
    ]
    reasons = [row if isinstance(row, str) else "" for row in given]
    places = np.arange(place, place + len(rows))
    return pa.table([*zip(*rows, strict=True), keys, whole_keys, reasons, places], schema=SCHEMA)


def cells_in(table: pa.Table) -> Iterator[tuple[str, ...]]:
    """The fields of each Row."""
    for start in range(0, len(table), TABLE_ROWS):
        columns = table.select(Row._fields)[start : start + TABLE_ROWS].columns
        yield from zip(*(column.to_numpy().tolist() for column in columns), strict=True)


def _batch(rows: Iterator[Row | str]) -> Iterator[Row | str]:
    size = 0
    for row in itertools.islice(rows, TABLE_ROWS):
        yield row
        if not isinstance(row, str):
            size += len(row.text) + len(row.context)
        if size > _CHARACTERS:
            return
