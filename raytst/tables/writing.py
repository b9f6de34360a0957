"""Write tables as streams. No cell that a spreadsheet opens can become a formula."""

import contextlib
import csv
import gzip
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from raytst.tables.table import cell_text

_FORMULA = re.compile(r"'*([\t\r]|\s*[=+\-@＝＋－＠])")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def guarded(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet show a cell instead of computing it."""
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and guarded(cell[1:]) == cell else cell


@contextlib.contextmanager
def text_sink(path: Path, packed: bool, encoding: str = "utf-8") -> Iterator[IO[str]]:
    opener: Any = gzip.open if packed else open
    with opener(path, "wt", encoding=encoding, errors="backslashreplace", newline="") as sink:
        yield sink


def write_delimited(sink: IO[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    # The default line ending is CRLF, which also makes the writer quote a lone CR.
    cells = ([guarded(cell_text(cell)) for cell in row] for row in rows)
    csv.writer(sink, delimiter=delimiter).writerows(cells)


def write_json_lines(sink: IO[str], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in rows:
        sink.write(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n")


def write_parquet(path: Path, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> None:
    stream = iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        while chunk := list(itertools.islice(stream, 4096)):
            writer.write_table(pa.table(list(map(list, zip(*chunk, strict=True))), schema=schema))
