"""Any supported table, as named columns and a stream of rows."""

import itertools
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raytst.errors import UserError, quoted
from raytst.storage import Location
from raytst.tables.delimited import Dialect, sniff, split_rows
from raytst.tables.lines import TextFile, bare_lines, check_unpacked_size

TABLE_KINDS = frozenset({"csv", "tsv", "tab", "jsonl", "ndjson", "json", "parquet", "xlsx"})
TEXT_NAMES = frozenset({"text", "sentence", "review", "reviews", "comment", "content", "message"})
STYLE_NAMES = frozenset(
    {"style", "label", "labels", "label_name", "gold_label", "sentiment", "class", "polarity"}
)
_SAMPLE = 500  # rows
_FASTTEXT = "__label__"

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


def kind_of(file: Location) -> str:
    return file.name.lower().removesuffix(".gz").rpartition(".")[2]


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def open_table(file: Location, named: Collection[str] = (), labelled: bool = True) -> Table:
    """`named` are columns that the user asked for by name, which help to find the header."""
    with file.open() as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        return _parquet(file)
    if magic == b"PK\x03\x04":
        return _with_header(Table(file, "xlsx", [], lambda: _sheet_rows(file)), named)
    if magic == b"\xd0\xcf\x11\xe0" or kind_of(file) in ("xlsx", "parquet"):
        raise UserError(f"{file}: is damaged, or in an old format. Save it again as XLSX or CSV.")

    text = TextFile(file)
    head = list(itertools.islice(filter(None, (line.strip() for line in text)), _SAMPLE))
    if not head:
        raise UserError(f"{file}: is empty. Give a file with a text and a style on each row.")
    if re.match(r'\{\s*"|\[\s*(\{|$)', head[0]) or kind_of(file) in ("jsonl", "ndjson", "json"):
        table = _json(text, is_array=head[0].startswith("["))
    elif sum(line.startswith(_FASTTEXT) for line in head) > len(head) / 2:
        table = _label_lines(text)
    else:
        table = _delimited(text, head, named, labelled)
    table.encoding = text.encoding
    return table


def _delimited(text: TextFile, head: list[str], named: Collection[str], labelled: bool) -> Table:
    kind = kind_of(text.file)
    usual = "\t" if kind in ("tsv", "tab") else ","
    found = sniff(text, usual)
    if labelled and kind not in TABLE_KINDS and not (found and found.delimiter == "\t"):
        firsts = {line.split()[0].lower() for line in head}
        few = len(firsts) <= min(64, max(2, len(head) // 3))
        if few and not (found and any(found.delimiter in first for first in firsts)):
            return _label_lines(text)
    if (
        not labelled
        and usual not in head[0]
        and head[0].strip('"').lower() in {*TEXT_NAMES, *named}
    ):
        found = None  # one column, whose texts happen to hold commas
    dialect = found or Dialect("\0", 1)
    table = Table(text.file, "delimited", [], lambda: split_rows(text, dialect))
    table.delimiter = found.delimiter if found else usual
    return _with_header(table, named, dialect.width)


def _with_header(table: Table, named: Collection[str], width: int = 0) -> Table:
    """Find the header, if there is one, beneath any title and empty rows."""
    all_rows = table.rows
    sample = [
        (line, [cell_text(cell).strip() for cell in cells])
        for line, cells in itertools.islice(all_rows(), _SAMPLE)
    ]
    sample = [(line, cells) for line, cells in sample if any(cells)]
    if not sample:
        raise UserError(f"{table.file}: has no rows. Give a text and a style on each row.")
    width = width or max(len(cells) for _, cells in sample)
    usual = Counter(sum(map(bool, cells)) for _, cells in sample).most_common(1)[0][0]
    start = next(i for i, (_, cells) in enumerate(sample) if sum(map(bool, cells)) >= min(2, usual))
    names = {*TEXT_NAMES, *STYLE_NAMES, *(n.lower() for n in named if not n.isdigit())}
    for index in range(min(len(sample), 10)):
        cells, below = sample[index][1], [cells for _, cells in sample[index + 1 :]]
        if sum(map(bool, cells)) >= min(2, usual) and _is_named(cells, below, names):
            start = index
            break
    else:
        cells, below = sample[start][1], [cells for _, cells in sample[start + 1 :]]
        table.header = _stands_out(cells, below)

    line, cells = sample[start]
    cells = (cells if table.header else []) + [""] * width
    table.columns = [name or str(index) for index, name in enumerate(cells[:width], 1)]
    # Without a header nothing marks where a title ends, so all rows are kept as data.
    table.title_rows = start if table.header else 0
    table.rows = lambda: (row for row in all_rows() if not table.header or row[0] > line)
    return table


def _is_named(cells: list[str], below: list[list[str]], names: Collection[str]) -> bool:
    """A known column name, unless it is also a value further down, like a label "review"."""
    return all(len(cell) <= 60 for cell in cells) and any(
        cell.lower() in names
        and sum(row[column : column + 1] == [cell] for row in below) <= len(below) / 20
        for column, cell in enumerate(cells)
    )


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Short cells, one of which is unlike the few values that repeat beneath it."""
    if any(len(cell) > 60 or re.fullmatch(r"[\d.\-]+", cell) for cell in cells):
        return False
    if len(cells) == 1:
        return bool(re.fullmatch(r"\w+", cells[0]))
    for column, cell in enumerate(cells):
        values = {row[column].lower() for row in below if column < len(row)}
        numbers = values and all(re.fullmatch(r"[\d.\-]*", value) for value in values)
        if cell and cell.lower() not in values and (numbers or len(values) <= len(below) / 2):
            return True
    return False


def _label_lines(text: TextFile) -> Table:
    def rows() -> Iterator[tuple[int, list[Any]]]:
        for number, line in enumerate(bare_lines(text), 1):
            label, rest = [*line.split(None, 1), "", ""][:2]
            if rest.startswith(_FASTTEXT):
                raise UserError(f"{text.file}, line {number}: has several labels. Keep one.")
            yield number, [label.removeprefix(_FASTTEXT), rest]

    return Table(text.file, "label lines", ["label", "text"], rows, header=False)


def _json(text: TextFile, is_array: bool) -> Table:
    def parse(source: str, number: int) -> Any:
        try:
            return json.loads(source) if source.strip() else {}
        except (ValueError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            raise UserError(
                f"{text.file}, line {line}: is not valid JSON ({getattr(error, 'msg', error)}). "
                "Mend or remove the line."
            ) from None

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        lines = (parse(line, number) for number, line in enumerate(bare_lines(text), 1))
        for number, value in enumerate(parse("".join(text), 1) if is_array else lines, 1):
            if not isinstance(value, dict):
                raise UserError(
                    f"{text.file}, row {number}: is not an object. Write each row as "
                    '{"text": ..., "label": ...}.'
                )
            yield number, value

    columns = list(dict.fromkeys(key for _, value in objects() for key in value))

    def rows() -> Iterator[tuple[int, list[Any]]]:
        return ((number, [value.get(key) for key in columns]) for number, value in objects())

    return Table(text.file, "jsonl", columns, rows)


def _parquet(file: Location) -> Table:
    def damaged(error: Exception) -> UserError:
        return UserError(f"{file}: is not valid Parquet ({error}). Export it again.")

    def cells() -> Iterator[list[Any]]:
        try:
            with file.open() as raw:
                for batch in pq.ParquetFile(raw, pre_buffer=False).iter_batches(4096):
                    yield from map(list, zip(*(c.to_pylist() for c in batch), strict=True))
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(error) from error

    try:
        with file.open() as raw:
            schema = pq.read_schema(raw)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(error) from error
    return Table(file, "parquet", schema.names, lambda: enumerate(cells(), 1), schema=schema)


def _sheet_rows(file: Location) -> Iterator[tuple[int, list[Any]]]:
    import openpyxl

    with file.open() as raw:
        try:
            unpacked = sum(member.file_size for member in zipfile.ZipFile(raw).infolist())
            check_unpacked_size(file, unpacked, file.info().size)
            book = openpyxl.load_workbook(raw, read_only=True, data_only=True)
            sheets = [s for s in book.worksheets if any(any(row) for row in s.values)]
            if len(sheets) > 1:
                raise UserError(
                    f"{file}: has data on several sheets ({quoted(s.title for s in sheets)})"
                    ". Save the one to use as a file of its own."
                )
            for sheet in sheets:
                sheet.reset_dimensions()  # some writers state too few rows
                yield from enumerate(map(list, sheet.values), 1)
        except UserError:
            raise
        except Exception as error:  # openpyxl lets out whatever its zip and XML parsers raise
            raise UserError(
                f"{file}: is not a valid XLSX file ({error}). Save it again."
            ) from error
