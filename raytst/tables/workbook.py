"""Read and write XLSX files."""

import contextlib
import copy
import datetime
import errno
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from raytst.errors import UserError, quoted
from raytst.storage import Location
from raytst.tables.binary import opened_zip
from raytst.tables.table import MAX_LINE, NumberedRows, Table, cell_text, too_long

_INVALID = "is not a valid XLSX file ({}). Save it again."
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff\ud800-\udfff]")
_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 32_767, 15


@contextlib.contextmanager
def _opened(file: Location, formulas: bool = False) -> Iterator[Any]:
    with opened_zip(file, _INVALID), file.open() as raw:
        book = openpyxl.load_workbook(raw, read_only=True, data_only=not formulas)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few rows
        yield book


def workbook_table(file: Location, names: Collection[str]) -> Table:
    """The sheet that looks most like a table with some of the column `names`."""

    def rank(sheet: Any) -> tuple[bool, bool, bool]:
        filled = ([cell_text(c).strip().lower() for c in row if c] for row in sheet.values)
        top = list(itertools.islice(filter(None, filled), 10))
        is_named = any(cell in names for row in top for cell in row)
        return bool(top), is_named and len(top) > 1, sum(len(row) > 1 for row in top) > 2

    def rows() -> NumberedRows:
        with _opened(file) as book:
            last = 0
            for number, row in enumerate(book[title].rows, 1):
                cells = [_shown(cell) for cell in row]
                while cells and cells[-1] is None:
                    cells.pop()
                if cells:  # a sheet ends at its last value, and not at its last formatted cell
                    yield from ((blank, []) for blank in range(last + 1, number))
                    yield (last := number), cells

    with opened_zip(file, _INVALID) as archive:  # openpyxl would take gigabytes for a huge cell
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            with archive.open(name) as member:
                while len(chunk := member.read(10 * MAX_LINE)) == 10 * MAX_LINE:
                    if b"<" not in chunk:
                        raise too_long(f"{file}, a cell")
    with _opened(file) as book:
        ranks = {sheet.title: rank(sheet) for sheet in book.worksheets}
        title, *others = (name for name in ranks if ranks[name] == max(ranks.values()))
    if others and any(ranks[title]):
        raise UserError(
            f"{file}: has data on several sheets ({quoted([title, *others])}). Save the one to use "
            "as a file of its own."
        )
    return Table(file, "xlsx", [], rows, sheet=title)


def _shown(cell: Any) -> Any:
    """A cell's value, with the leading zeros that its format adds, and no time that it hides."""
    if isinstance(value := cell.value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value if "h" in cell.number_format.lower() else value.date()
    if type(value) is int and value >= 0 and re.fullmatch(r"00[0\\ -]*", cell.number_format):
        return str(value).zfill(cell.number_format.count("0"))
    return value


def check_computed(table: Table) -> None:
    """A workbook that a script wrote has formulas without values, which other formats lose."""
    with _opened(table.file) as values, _opened(table.file, formulas=True) as formulas:
        cells = (itertools.chain.from_iterable(b[table.sheet].rows) for b in (values, formulas))
        for value, formula in zip(*cells, strict=True):
            if formula.data_type == "f" and value.value is None and value.data_type == "n":
                raise UserError(
                    f"{table.file}: the formulas in column {formula.column_letter}, such as "
                    f"{formula.coordinate}, have no stored values. Open and save the file in a "
                    "spreadsheet, or give --output a name that ends in .xlsx."
                )


def write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    with _full_disk_as_os_error(), contextlib.closing(book):
        for number, row in enumerate(rows, 1):
            if number > _MOST_ROWS:
                raise UserError(f"XLSX holds {_MOST_ROWS:,} rows at most. Write CSV instead.")
            sheet.append([_filled(WriteOnlyCell(sheet), value, number) for value in row])
        book.save(path)


def extend_workbook(path: Path, table: Table, columns: list[str], rows: NumberedRows) -> None:
    """Save the workbook of `table` with the new columns of `rows` added to its sheet."""
    with opened_zip(table.file, _INVALID), table.file.open() as raw:
        book = openpyxl.load_workbook(raw, rich_text=True)
    sheet, width, top = book[table.sheet], len(table.columns), table.header_line
    for column, name in enumerate(columns if table.header else (), 1):
        if column > width:
            sheet.cell(top, column)._style = copy.copy(sheet.cell(top, width)._style)
        if column > width or name != table.columns[column - 1]:
            _filled(sheet.cell(top, column), name, top)
    for number, cells in rows:
        for column, value in enumerate(cells[width:] if any(cells[:width]) else (), width + 1):
            _filled(sheet.cell(number, column), value, number)
    with _full_disk_as_os_error():
        book.save(path)


def _filled(cell: Any, value: Any, row: int) -> Any:
    """Text never becomes a formula. What a spreadsheet would round or refuse is stored as text."""
    is_long = isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS
    if is_long or isinstance(value, str | bytes | list | dict) or getattr(value, "tzinfo", None):
        value = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value))
        if len(value) > _MOST_CHARACTERS:
            raise UserError(f"row {row} has over {_MOST_CHARACTERS:,} characters a cell. Use CSV.")
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"
    return cell


@contextlib.contextmanager
def _full_disk_as_os_error() -> Iterator[None]:
    """openpyxl writes through lxml, which reports a full disk as "IO_ENOSPC"."""
    try:
        yield
    except Exception as error:
        if not (code := getattr(errno, str(error).removeprefix("IO_"), None)):
            raise
        raise OSError(code, os.strerror(code)) from None
