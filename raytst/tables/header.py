"""Which row, if any, names the columns."""

import itertools
import re
from collections import Counter
from collections.abc import Collection

from raytst.errors import UserError
from raytst.tables.table import HEAD_ROWS, Table, cell_text


def with_header(table: Table, names: Collection[str], width: int = 0) -> Table:
    """Find the header, if there is one, beneath any title. `names` are likely column names."""
    all_rows = table.rows
    texts = ((line, [cell_text(cell).strip() for cell in cells]) for line, cells in all_rows())
    filled = list(itertools.islice((row for row in texts if any(row[1])), HEAD_ROWS + 20))
    if not filled:
        raise UserError(f"{table.file}: has no rows. Check the file.")
    rows = [cells for _, cells in filled]
    usual = Counter(sum(map(bool, cells)) for cells in rows).most_common(1)[0][0]
    full = [index for index, cells in enumerate(rows) if sum(map(bool, cells)) >= min(2, usual)]
    named = [i for i in full if i < 10 and _is_named(rows[i], rows[i + 1 :], names)]
    # A title such as "Reviews, March" has a known name too, but the header has more of them.
    start = max(named, key=lambda i: sum(c.lower() in names for c in rows[i]), default=full[0])
    table.header = bool(named) or _stands_out(rows[start], rows[start + 1 :])
    header = rows[start] if table.header else []
    last_named = max((number for number, name in enumerate(header, 1) if name), default=0)
    width = max(width or max(map(len, rows)), last_named)
    table.columns = [name or str(n) for n, name in enumerate((header + [""] * width)[:width], 1)]
    if table.header:  # without one nothing marks where a title ends, so all rows are data
        table.header_line, table.title_rows = filled[start][0], start
    table.head = rows[start + 1 :] if table.header else rows
    table.rows = lambda: (row for row in all_rows() if row[0] > table.header_line)
    return table


def _is_named(cells: list[str], below: list[list[str]], names: Collection[str]) -> bool:
    """A known column name, unless it is also a value further down, like a label "review"."""
    return all(len(cell) <= 60 for cell in cells) and any(
        cell.lower() in names
        and sum(row[column : column + 1] == [cell] for row in below) <= len(below) / 20
        for column, cell in enumerate(cells)
    )


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Short cells that are no numbers or sentences, one of them unlike the values beneath it."""
    if any(len(cell) > 60 or re.fullmatch(r"[\d.\-]+|.+ .+ .+[.!]", cell) for cell in cells):
        return False
    if len(cells) == 1:
        return bool(re.fullmatch(r"\w+", cells[0]))
    is_prose = [all(" " in cell for cell in row) for row in below]
    if " " not in "".join(cells) and sum(is_prose) > 0.9 * max(3, len(below)):
        return True
    for column, cell in enumerate(cells):
        values = {row[column].lower() for row in below if column < len(row)}
        numbers = values and all(re.fullmatch(r"[\d.\-]*", value) for value in values)
        if cell and cell.lower() not in values and (numbers or len(values) <= len(below) / 2):
            return True
    return False
