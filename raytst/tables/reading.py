"""Open a table of any format."""

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.binary import arrow_table, unzipped
from raytst.tables.delimited import DELIMITERS, find_delimiter, reader
from raytst.tables.header import with_header
from raytst.tables.lines import TextFile, bare, unpacked_limit
from raytst.tables.table import HEAD_ROWS, TABLE_KINDS, NumberedRows, Table, kind_of

_FASTTEXT = "__label__"
_EDGE_LABEL = re.compile(r"^(?:__label__(\S+) |([\w.+-]{1,20})\t)|[\t,;|]([\w+-][\w.]{0,19})\s*$")


@dataclass(frozen=True)
class Format:
    """What the user has said of a file. What is None is found from the file itself."""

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
        from raytst.tables.workbook import workbook_table

        return with_header(workbook_table(file, names), names)
    if magic == b"\xd0\xcf\x11\xe0" or kind_of(file) in ("xlsx", "parquet"):
        raise UserError(f"{file}: is damaged, or in an old format. Save it again as XLSX or CSV.")

    text = TextFile(file, given.encoding)
    lines = text.lines(unpacked_limit(file))  # a JSON array may be one line of any length
    if not (first := next(filter(None, map(str.strip, lines)), "")):
        raise UserError(f"{file}: is empty. Check the path.")
    if re.match(r'\{\s*"|\[\s*(\{|$)', first) or kind_of(file) in ("jsonl", "ndjson", "json"):
        return _with_nested(_json(text, is_array=first.startswith("[")))
    return _delimited(text, names, given.separator, labelled)


def has_labels(text: TextFile) -> bool:
    """Whether a text file's lines start or end with one of a few labels."""
    labels = [
        match and match[match.lastindex or 0] for match in map(_EDGE_LABEL.search, _head(text))
    ]
    return labels.count(None) <= len(labels) / 20 and 1 < len({*labels}) <= min(12, len(labels) / 2)


def side_by_side(files: Mapping[str, Location], given: Format) -> Table:
    """Two text files as two columns: line n of one belongs with line n of the other."""
    first, second = (TextFile(file, given.encoding) for file in files.values())

    def rows() -> NumberedRows:
        for number, lines in enumerate(itertools.zip_longest(first, second), 1):
            if None in lines and "".join(filter(None, lines)).strip():
                raise UserError(
                    f"{first.file} has {sum(1 for _ in first):,} lines, and {second.file} has "
                    f"{sum(1 for _ in second):,}. Give them the same number: they go line by line."
                )
            yield number, list(lines)

    return Table(first.file, f"{first.encoding}, beside {second.file.name}", [*files], rows)


def _head(text: TextFile) -> list[str]:
    return list(itertools.islice(filter(str.strip, text), 2000))


def _delimited(text: TextFile, names: Collection[str], given: str | None, labelled: bool) -> Table:
    head, kind = _head(text), kind_of(text.file)
    given = "\t" if given in ("tab", r"\t") else given
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise UserError(f"--separator {given!r}: give one character, or tab.")
    usual = given or ("\t" if kind in ("tsv", "tab") else ",")
    # In a file that is not named as a table, a label may follow an @, or be the first word.
    is_loose = labelled and kind not in TABLE_KINDS and not given
    after_at = is_loose and all(re.search(r"@\w+\s*$", line) for line in head)
    delimiter, width = find_delimiter(head, "@" if after_at else given or DELIMITERS, usual)
    firsts = {line.split()[0].lower() for line in head}
    few = 1 < len(firsts) <= min(64, max(2, len(head) // 3))
    if sum(line.startswith(_FASTTEXT) for line in head) > len(head) / 2 or (
        is_loose and not after_at and few and delimiter not in "\t" + "".join(firsts)
    ):
        return _label_lines(text)
    # A lone name on the first line is the header of one column, or else a title above a table.
    lone_name = head[0].strip().strip('"').lower() in names
    if lone_name and not labelled:
        delimiter, width = "\0", 1  # one column, whose texts happen to hold commas
    table = Table(text.file, "delimited", [], reader(text, head, delimiter, width))
    table.delimiter, table.encoding = delimiter if width > 1 else usual, text.encoding
    if labelled and width > 1 and (lone_name or after_at):
        table.unlabelled = _delimited(text, names, given, labelled=False)
    return with_header(table, names, width)


def _label_lines(text: TextFile) -> Table:
    def rows() -> NumberedRows:
        for number, line in enumerate(map(bare, text), 1):
            label, rest = [*line.split(None, 1), "", ""][:2]
            if rest.startswith(_FASTTEXT):
                raise UserError(f"{text.file}, line {number}: has several labels. Keep one.")
            yield number, [label.removeprefix(_FASTTEXT), rest]

    columns = ["label", "text"]
    return Table(text.file, "label lines", columns, rows, header=False, encoding=text.encoding)


def _json(text: TextFile, is_array: bool) -> Table:
    def parse(source: str, number: int) -> Any:
        try:
            return json.loads(source) if source.strip() else {}
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{text.file}, line {number + getattr(error, 'lineno', 1) - 1}: is not valid JSON "
                f"({getattr(error, 'msg', error)}). Mend or remove the line."
            ) from None

    array = parse("".join(text.lines(unpacked_limit(text.file))), 1) if is_array else None

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        lines = (parse(line, number) for number, line in enumerate(map(bare, text), 1))
        for number, value in enumerate(lines if array is None else array, 1):
            if not isinstance(value, dict):
                raise UserError(
                    f"{text.file}, row {number}: is not an object. Write each row as "
                    '{"text": ..., "label": ...}.'
                )
            yield number, value

    keys = list(dict.fromkeys(key for _, value in objects() for key in value))

    def rows() -> NumberedRows:
        return ((number, [*map(value.get, keys)]) for number, value in objects())

    return Table(text.file, "jsonl", keys, rows, encoding=text.encoding)


def _with_nested(table: Table) -> Table:
    """Give each value inside an object a column, such as `data.text`, and each role of a chat."""
    columns = table.columns

    def inner(cells: list[Any]) -> dict[str, Any]:
        pairs = zip(columns, cells, strict=True)
        return {
            k: v for name, cell in pairs for k, v in _leaves(name, cell).items() if k not in columns
        }

    def widened(rows: Callable[[], NumberedRows]) -> Callable[[], NumberedRows]:
        return lambda: ((n, [*cells, *map(inner(cells).get, table.nested)]) for n, cells in rows())

    head = [cells for _, cells in itertools.islice(table.rows(), HEAD_ROWS)]
    table.nested = list(dict.fromkeys(name for cells in head for name in inner(cells)))
    table.head = [[*cells, *map(inner(cells).get, table.nested)] for cells in head]
    if table.nested:
        table.columns = columns + table.nested
        table.rows, table.parts = widened(table.rows), [*map(widened, table.parts)]
        table.scattered = table.scattered and widened(table.scattered)
    return table


def _leaves(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and name.count(".") < 3:
        return {k: v for key in value for k, v in _leaves(f"{name}.{key}", value[key]).items()}
    roles: dict[str, Any] = {}
    for message in value if isinstance(value, list) else ():
        if isinstance(message, dict) and {"role", "content"} <= message.keys():
            roles.setdefault(str(message["role"]), []).append(message["content"])
    return roles or {name: value}
