"""Which row, if any, names the columns."""

import itertools
import re
from collections import Counter
from collections.abc import Collection

from raytst.errors import UserError
from raytst.tables.table import Table, cell_text

_SAMPLE = 500  # rows


def with_header(table: Table, names: Collection[str], width: int = 0) -> Table:
    """Find the header, if there is one, beneath any title. `names` are likely column names."""
    all_rows = table.rows
    sample = [
        (line, [cell_text(cell).strip() for cell in cells])
        for line, cells in itertools.islice(all_rows(), _SAMPLE)
    ]
    sample = [(line, cells) for line, cells in sample if any(cells)]
    if not sample:
        raise UserError(f"{table.file}: has no rows. Check the file.")
    width = width or max(len(cells) for _, cells in sample)
    usual = Counter(sum(map(bool, cells)) for _, cells in sample).most_common(1)[0][0]
    start = next(i for i, (_, cells) in enumerate(sample) if sum(map(bool, cells)) >= min(2, usual))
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
    is_prose = [all(" " in cell for cell in row) for row in below]
    if " " not in "".join(cells) and sum(is_prose) > 0.9 * max(3, len(below)):
        return True
    for column, cell in enumerate(cells):
        values = {row[column].lower() for row in below if column < len(row)}
        numbers = values and all(re.fullmatch(r"[\d.\-]*", value) for value in values)
        if cell and cell.lower() not in values and (numbers or len(values) <= len(below) / 2):
            return True
    return False
