"""CSV and its relatives, split by Python's `csv` module."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from raytst.errors import UserError
from raytst.tables.lines import TextFile, bare
from raytst.tables.table import MAX_LINE, NumberedRows
from raytst.tables.writing import unguarded

DELIMITERS = "\t|;,"  # the rarest in prose first
_ESCAPED_QUOTE = re.compile(r'(?<!\\)((?:\\\\)*+)\\"')

csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_LINE))


def find_delimiter(head: list[str], delimiters: str, usual: str) -> tuple[str, int]:
    """The delimiter that splits most lines into the same number of cells, and that number."""
    lines, found = [bare(line).replace("\r", " ") for line in head], []
    readings: list[tuple[str, Iterable[list[str]]]] = [
        (each, csv.reader(lines, delimiter=each, skipinitialspace=True)) for each in delimiters
    ]
    if "\t" in delimiters:  # most TSV files quote nothing
        readings.append(("\t", (line.split("\t") for line in lines)))
    for delimiter, reading in readings:
        rows = list(filter(any, reading))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        for width, count in widths.most_common(1):
            # A label and a text with unquoted delimiters vary in width, but never fall below 2.
            edges = ({cells[side].strip().lower() for cells in rows[1:]} for side in (0, -1))
            has_labels = min(map(len, edges)) <= min(64, max(2, len(rows) // 3))
            if count < 0.9 * widths.total() and widths[2] and has_labels:
                width, count = 2, round(0.9 * widths.total())
            # Prose has a space after each of its commas, and most tables have none.
            is_prose = all(line.count(delimiter) == line.count(f"{delimiter} ") for line in lines)
            bonus = 0.2 * (delimiter == "\t") + 0.05 * (delimiter == usual) - 0.1 * is_prose
            if (share := count / len(rows)) > 0.5:
                rank = (share == 1 and not is_prose, share if share == 1 else share + bonus)
                found.append((rank, delimiter, width))
    return max(found, key=lambda entry: entry[0])[1:] if found else ("\0", 1)


def reader(
    text: TextFile, head: list[str], delimiter: str, width: int
) -> Callable[[], NumberedRows]:
    """The standard reading if the whole file allows it, and otherwise one row for each line."""
    spaced = sum(line.count(f'{delimiter} "') for line in head)
    padded = spaced > sum(line.count(f'{delimiter}"') + line.count('""') for line in head)
    split = partial(csv.reader, delimiter=delimiter, strict=True, skipinitialspace=padded)

    def standard(backslashes: bool) -> NumberedRows:
        lines: Iterable[str] = (
            (_ESCAPED_QUOTE.sub(r'\1""', x) for x in text) if backslashes else text
        )
        rows, first = split(lines), 1
        for cells in rows:
            yield first, [*map(unguarded, cells or [""])]
            first = rows.line_num + 1

    def by_line() -> NumberedRows:
        for number, line in enumerate(map(bare, text), 1):
            try:
                cells = next(split([line]))
            except csv.Error as error:  # its quotes are part of the text, as in most TSV files
                unclosed = "end of data" in str(error) and delimiter in ",;|"
                cells = [] if unclosed else line.split(delimiter)
            if line.count('"') % 2 and len(cells) < width:
                raise UserError(
                    f"{text.file}, line {number}: a quote is not closed on this line, and the file "
                    'is not standard CSV. Put such a cell in quotes, with "" for each quote in it.'
                )
            yield number, [*map(unguarded, cells or [""])]

    for backslashes in (False, True):
        try:
            sum(1 for _ in standard(backslashes))
            return partial(standard, backslashes)
        except csv.Error:
            continue
    return by_line
