"""Add the quality figures to a table of rewrites."""

import itertools
import json
from collections.abc import Iterator

from raytst.console import note
from raytst.files.outputs import unique_names, write_extended, write_lines
from raytst.files.ratings import Rated, Sheet
from raytst.quality.base import QUESTIONS
from raytst.rewriter import Quality, Rewriter
from raytst.storage import Location

# The prefix keeps `style` and `language` apart from the columns that many tables already have.
FIGURES = tuple(f"quality_{name}" for name in ("usable", *QUESTIONS))
_CHUNK = 256  # rows


def figures(quality: Quality | None) -> list[float | None]:
    return list(vars(quality).values()) if quality else [None] * len(FIGURES)


def write_assessed(
    rewriter: Rewriter, sheet: Sheet, output: Location | None, as_json: bool
) -> None:
    rewriter.assess([], [], sheet.to)  # a missing estimate fails before any row is read
    total = sum(1 for _ in sheet.rows())  # a bad row fails before any is judged
    usable: list[float] = []

    def assessed() -> Iterator[tuple[Rated, Quality | None]]:
        rows = sheet.rows()
        while chunk := list(itertools.islice(rows, _CHUNK)):
            sources, rewrites, styles, *_ = zip(*chunk, strict=True)
            found = rewriter.assess(sources, rewrites, styles)
            usable.extend(each.usable for each in found if each and each.usable is not None)
            yield from zip(chunk, found, strict=True)

    if as_json:
        write_lines((json.dumps(q and vars(q)) + "\n" for _, q in assessed()), output)
    else:
        own = sheet.table.own_columns
        rows = ((row.line, [*row.cells[: len(own)], *figures(q)]) for row, q in assessed())
        write_extended(sheet.table, rows, unique_names(own, FIGURES), FIGURES, output)
    if usable:
        note(f"An estimated {sum(usable) / len(usable):.0%} of {len(usable):,} rewrites are usable")
    if lacking := total - len(usable):
        note(f"{lacking:,} rows have none: they lack `to`, or are empty, long or not English")
