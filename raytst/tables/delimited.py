"""CSV and its relatives, as people really write them.

Stock parsers take a stray quote for the start of a field, and swallow the rows after it. Here a
quote opens a field only if it closes properly, and the lines it would span are not rows.
"""

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from raytst.tables.lines import MAX_LINE, bare

DELIMITERS = "\t,;|"
_SAMPLE = 2000  # lines
_MAX_SPAN = 1000  # lines in one quoted field
_FEW = 64  # distinct values of a column of labels
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)("?) *')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int


def sniff(lines: Iterable[str], usual: str = "") -> Dialect | None:
    """The delimiter that splits most lines into the same number of fields, if one does."""
    sample = list(itertools.islice(lines, _SAMPLE))
    best: tuple[float, Dialect | None] = (0.0, None)
    for delimiter in DELIMITERS:
        rows = [cells for _, cells in split_rows(sample, Dialect(delimiter, 0)) if any(cells)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            continue
        width, count = widths.most_common(1)[0]
        # Two columns whose text holds unquoted delimiters vary in width, but never fall below 2.
        if count < 0.9 * widths.total() and widths[2] and _labelled_edge(rows):
            width, count = 2, round(0.9 * widths.total())
        share = count / len(rows)
        score = share + 0.2 * (delimiter == "\t") + 0.05 * (delimiter == usual)
        if share > 0.5 and score > best[0]:
            best = (score, Dialect(delimiter, width))
    return best[1]


def _labelled_edge(rows: list[list[str]]) -> bool:
    edges = ({cells[side].strip().lower() for cells in rows[1:]} for side in (0, -1))
    return any(len(values) <= min(_FEW, max(2, len(rows) // 3)) for values in edges)


def split_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number, and its cells."""
    source, delimiter = iter(lines), dialect.delimiter
    ahead = deque(itertools.islice(source, _SAMPLE))
    labels = _Labels(_split(bare(line), delimiter, True) or [] for line in ahead)
    number = 0
    while (line := ahead.popleft() if ahead else next(source, None)) is not None:
        number += 1
        first, cells = number, _split(bare(line), delimiter, False)
        if cells is None:  # a quote is still open at the end of the line
            span, size = [line], len(line)
            while cells is None and len(span) < _MAX_SPAN and size < MAX_LINE:
                if len(ahead) < len(span):
                    ahead.extend(itertools.islice(source, 1))
                    if len(ahead) < len(span):
                        break
                span.append(ahead[len(span) - 1])
                size += len(span[-1])
                if '"' in span[-1]:
                    joined = bare("".join(span)).replace("\r\n", "\n")
                    cells = _split(joined, delimiter, False)
            closed = cells is not None and any("\n" in c or "\r" in c for c in cells)
            rest = [_split(bare(part), delimiter, True) or [] for part in span if part.strip()]
            if (
                closed
                and sum(_breaks(c) for c in cells or ()) == len(span) - 1
                and not labels.fit(rest)
            ):
                for _ in span[1:]:
                    ahead.popleft()
                number += len(span) - 1
            else:
                cells = rest[0]
        assert cells is not None
        yield first, cells


def _breaks(cell: str) -> int:
    return cell.count("\n") or cell.count("\r")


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


class _Labels:
    """The values of the first and last columns, where they repeat as labels do."""

    def __init__(self, sample: Iterable[list[str]]) -> None:
        rows = [cells for cells in sample if len(cells) > 1]
        self.known: dict[int, set[str]] = {}
        for side in (0, -1):
            counts = Counter(_shape(cells[side]) for cells in rows)
            repeated = {value for value, count in counts.items() if count > 1 and value}
            if len(repeated) <= _FEW and sum(counts[value] for value in repeated) > len(rows) / 2:
                self.known[side] = repeated

    def fit(self, rows: list[list[str]]) -> bool:
        """Whether each of these lines is a labelled row by itself."""
        return any(
            all(len(cells) > 1 and _shape(cells[side]) in values for cells in rows)
            for side, values in self.known.items()
        )


def _shape(cell: str) -> str:
    value = cell.strip().lower()
    return "0" if value.replace(".", "", 1).removeprefix("-").isdigit() else value
