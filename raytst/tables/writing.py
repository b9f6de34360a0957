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

from raytst.errors import UserError
from raytst.tables.table import cell_text

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\ud800-\udfff]")
_SHEET_ROWS, _SHEET_CELL = 1_048_576, 32_767

Rows = Iterable[Sequence[Any]]


def inert(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet show a cell instead of computing it."""
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


@contextlib.contextmanager
def text_sink(path: Path, packed: bool, encoding: str = "utf-8") -> Iterator[IO[str]]:
    opener: Any = gzip.open if packed else open
    with opener(path, "wt", encoding=encoding, errors="backslashreplace", newline="") as sink:
        yield sink


def write_delimited(sink: IO[str], rows: Rows, delimiter: str = ",") -> None:
    # The default line ending is CRLF, which also makes the writer quote a lone CR.
    csv.writer(sink, delimiter=delimiter).writerows([inert(cell_text(c)) for c in r] for r in rows)


def write_json_lines(sink: IO[str], columns: Sequence[str], rows: Rows) -> None:
    for row in rows:
        sink.write(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n")


def write_parquet(path: Path, schema: pa.Schema, rows: Rows) -> None:
    stream = iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        while chunk := list(itertools.islice(stream, 4096)):
            writer.write_table(pa.table(list(map(list, zip(*chunk, strict=True))), schema=schema))


def write_sheet(path: Path, rows: Rows) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any, number: int) -> Any:
        if not isinstance(value, str | bytes | list | dict) and not getattr(value, "tzinfo", None):
            return value
        text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value))
        if len(text) > _SHEET_CELL:
            raise UserError(
                f"row {number} has over XLSX's {_SHEET_CELL:,} characters a cell. Write CSV."
            )
        result = WriteOnlyCell(sheet, text)
        result.data_type = "s"
        return result

    with contextlib.closing(book):
        for number, row in enumerate(rows, 1):
            if number > _SHEET_ROWS:
                raise UserError(f"XLSX holds {_SHEET_ROWS:,} rows at most. Write CSV instead.")
            sheet.append([cell(value, number) for value in row])
        book.save(path)
