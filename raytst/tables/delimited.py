"""CSV and its relatives: by the standard where a file keeps to it, and else as people write it."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from raytst.tables.lines import MAX_LINE, bare

DELIMITERS = "\t|;,"  # the rarest in prose first
_SAMPLE = 2000  # lines
_MAX_SPAN = 1000  # lines in one quoted field of a file that is not standard
_MAX_TITLE = 10  # rows
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)("?) *')
_ESCAPED_QUOTE = re.compile(r'(?<!\\)((?:\\\\)*+)\\"')
Rows = Iterator[tuple[int, list[str]]]  # each row's first line number, and its cells

csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_LINE))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int = 0
    strict: bool = True
    backslashes: bool = False  # a quote inside a cell is written \"

    def rows(self, lines: Iterable[str]) -> Rows:
        if not self.strict:
            yield from _repaired(lines, self.delimiter, self.width)
            return
        if self.backslashes:
            lines = (_ESCAPED_QUOTE.sub(r'\1""', line) for line in lines)
        reader, first = csv.reader(lines, delimiter=self.delimiter, strict=True), 1
        for cells in reader:
            yield first, cells or [""]
            first = reader.line_num + 1


def standard(lines: Iterable[str], delimiters: str) -> Dialect | None:
    """The strict reading in which all rows, below any title, have the same number of cells."""
    found = []
    escapes = any('\\"' in line for line in itertools.islice(lines, 50 * _SAMPLE))
    for backslashes, delimiter in itertools.product({False, escapes}, delimiters):
        rows = (c for _, c in Dialect(delimiter, backslashes=backslashes).rows(lines) if c != [""])
        try:
            sample = list(itertools.islice(rows, _SAMPLE))
            width = len(sample[-1]) if sample else 0
            title = max((i + 1 for i, cells in enumerate(sample) if len(cells) != width), default=0)
            if width < 2 or title > min(_MAX_TITLE, len(sample) // 2):
                continue
            # Prose has a space after its commas, and so do files whose quotes need repair.
            spaced = sum(any(cell[:1] == " " for cell in cells[1:]) for cells in sample)
            quoted = sum(any(cell[:2] == ' "' for cell in cells[1:]) for cells in sample)
            is_title = all(len(cells) < width and "\n" not in cells[0] for cells in sample[:title])
            if is_title and quoted <= len(sample) / 2 and all(len(c) == width for c in rows):
                rank = (backslashes, title, spaced > 0.9 * len(sample))
                found.append((rank, Dialect(delimiter, width, backslashes=backslashes)))
        except csv.Error:
            continue
    return min(found, key=lambda entry: entry[0])[1] if found else None


def likeliest(lines: Iterable[str], delimiters: str, usual: str) -> Dialect | None:
    """The delimiter that splits most lines into the same number of fields, if one does."""
    sample = list(itertools.islice(lines, _SAMPLE))
    best: tuple[float, Dialect | None] = (0.0, None)
    for delimiter in delimiters:
        rows = [cells for _, cells in _repaired(sample, delimiter, 0) if any(cells)]
        if not (widths := Counter(len(cells) for cells in rows if len(cells) > 1)):
            continue
        width, count = widths.most_common(1)[0]
        # Two columns whose text holds unquoted delimiters vary in width, but never fall below 2.
        edges = ({cells[side].strip().lower() for cells in rows[1:]} for side in (0, -1))
        repeats = min(map(len, edges)) <= min(64, max(2, len(rows) // 3))
        if count < 0.9 * widths.total() and widths[2] and repeats:
            width, count = 2, round(0.9 * widths.total())
        share = count / len(rows)
        score = share + 0.2 * (delimiter == "\t") + 0.05 * (delimiter == usual)
        if share > 0.5 and score > best[0]:
            best = (score, Dialect(delimiter, width, strict=False))
    return best[1]


def _repaired(lines: Iterable[str], delimiter: str, width: int) -> Rows:
    """A stock parser takes a stray quote for the start of a field, and swallows the rows after it.

    Here a quote opens a field only if it closes properly, and the lines it spans are not rows.
    """
    source, ahead, number = iter(lines), deque[str](), 1
    while (line := ahead.popleft() if ahead else next(source, None)) is not None:
        span, cells = [line], _split(bare(line), delimiter, final=False)
        while cells is None and len(span) < _MAX_SPAN:
            if (more := ahead.popleft() if ahead else next(source, None)) is None:
                break
            span.append(more)
            if '"' in more:
                cells = _split(bare("".join(span)), delimiter, final=False)
        if len(span) > 1 or cells is None:
            alone = [_split(bare(part), delimiter, final=True) or [] for part in span]
            are_rows = all(len(each) == (width or len(alone[0])) > 1 for each in alone if any(each))
            if not cells or are_rows:
                ahead.extendleft(reversed(span[1:]))
                span, cells = span[:1], alone[0]
        yield number, cells
        number += len(span)


def _split(line: str, delimiter: str, final: bool) -> list[str] | None:
    """The cells of a row, or None if a quote stays open and more lines may follow."""
    if '"' not in line:
        return line.split(delimiter)
    cells, position = [], 0
    while position <= len(line):
        match = _QUOTED.match(line, position)
        if match and not match[2] and not final:
            return None
        if match and match[2] and line[match.end() : match.end() + 1] in ("", delimiter):
            cells.append(match[1].replace('""', '"'))
            position = match.end() + 1
            continue
        if match and "\n" in match[0]:
            return []  # it closes badly on a later line, so it was a stray quote
        end = line.find(delimiter, position)
        end = len(line) if end < 0 else end
        cells.append(line[position:end])
        position = end + 1
    return cells
