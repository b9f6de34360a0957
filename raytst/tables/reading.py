"""Open a table of any format."""

import itertools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.binary import arrow_table, sheet_rows, unzipped
from raytst.tables.delimited import DELIMITERS, Dialect, likeliest, standard
from raytst.tables.header import with_header
from raytst.tables.lines import TextFile, bare
from raytst.tables.table import TABLE_KINDS, Rows, Table, kind_of

_SAMPLE = 500  # rows
_FASTTEXT = "__label__"


@dataclass(frozen=True)
class Format:
    """What the user has said of a file. None is found from the file itself."""

    encoding: str | None = None
    separator: str | None = None


def open_table(
    file: Location, names: Collection[str], given: Format = Format(), labelled: bool = True
) -> Table:
    """`names` are likely column names, in lower case, which help to find the header."""
    if (file := unzipped(file)).is_folder():
        raise UserError(f"{file}: is a folder, or a zip of several files. Give one table.")
    with file.open() as raw:
        magic = raw.read(4)
    if magic in (b"PAR1", b"ARRO") or kind_of(file) == "arrow":
        return _with_nested(arrow_table(file, magic))
    if magic == b"PK\x03\x04":
        return with_header(Table(file, "xlsx", [], lambda: sheet_rows(file)), names)
    if magic == b"\xd0\xcf\x11\xe0" or kind_of(file) in ("xlsx", "parquet"):
        raise UserError(f"{file}: is damaged, or in an old format. Save it again as XLSX or CSV.")

    text = TextFile(file, given.encoding)
    if not (head := list(itertools.islice(filter(None, map(str.strip, text)), _SAMPLE))):
        raise UserError(f"{file}: is empty. Check the path.")
    if re.match(r'\{\s*"|\[\s*(\{|$)', head[0]) or kind_of(file) in ("jsonl", "ndjson", "json"):
        table = _with_nested(_json(text, is_array=head[0].startswith("[")))
    elif sum(line.startswith(_FASTTEXT) for line in head) > len(head) / 2:
        table = _label_lines(text)
    else:
        table = _delimited(text, head, names, given.separator, labelled)
    table.encoding = text.encoding
    return table


def _delimited(
    text: TextFile, head: list[str], names: Collection[str], separator: str | None, labelled: bool
) -> Table:
    kind, separator = kind_of(text.file), {"tab": "\t", r"\t": "\t"}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise UserError(f"--separator {separator!r}: give one character, or tab.")
    usual = separator or ("\t" if kind in ("tsv", "tab") else ",")
    # A label may also follow an @, in a file that is not named as a table.
    at = "@" * (labelled and kind not in TABLE_KINDS and all(re.search(r"@\w+$", x) for x in head))
    delimiters = separator or at or DELIMITERS
    found = standard(text, delimiters) or likeliest(text, delimiters, usual)
    if labelled and kind not in TABLE_KINDS and not (separator or at):
        firsts = {line.split()[0].lower() for line in head}
        few = 1 < len(firsts) <= min(64, max(2, len(head) // 3))
        if few and not (found and (found.delimiter == "\t" or found.delimiter in "".join(firsts))):
            return _label_lines(text)
    if not labelled and head[0].strip('"').lower() in names:
        found = None  # one column, whose texts happen to hold commas
    dialect = found or Dialect("\0", 1, strict=False)
    table = Table(text.file, "delimited", [], lambda: dialect.rows(text))
    table.delimiter = found.delimiter if found else usual
    return with_header(table, names, dialect.width)


def _label_lines(text: TextFile) -> Table:
    def rows() -> Iterator[tuple[int, list[Any]]]:
        for number, line in enumerate(map(bare, text), 1):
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
        lines = (parse(line, number) for number, line in enumerate(map(bare, text), 1))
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


def _with_nested(table: Table) -> Table:
    """Give each value inside an object a column of its own, such as `data.text`."""

    def leaves(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
        for key, inner in value.items() if isinstance(value, dict) and len(path) < 4 else ():
            yield from (
                leaves(inner, (*path, key)) if isinstance(inner, dict) else [((*path, key), inner)]
            )

    def parts(cells: list[Any]) -> dict[tuple[Any, ...], Any]:
        return dict(
            leaf
            for name, cell in zip(columns, cells, strict=True)
            for leaf in leaves(cell, (name,))
        )

    def widened(rows: Rows) -> Rows:
        return lambda: ((n, [*cells, *map(parts(cells).get, paths)]) for n, cells in rows())

    rows, columns = table.rows, table.columns
    if paths := [*dict.fromkeys(p for _, c in itertools.islice(rows(), _SAMPLE) for p in parts(c))]:
        table.columns, table.nested = columns + [".".join(path) for path in paths], len(paths)
        table.rows, table.parts = widened(rows), [*map(widened, table.parts)]
    return table
