"""A table of anyone's rewrites, perhaps with a reviewer's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from raytst.corpus.columns import Columns, label_of
from raytst.corpus.pairs import approval
from raytst.corpus.sources import Options, data_cells, text_of
from raytst.errors import UserError, unknown
from raytst.storage import Location
from raytst.tables.table import Table


class Rated(NamedTuple):
    source: str
    rewrite: str
    to: str | None
    approved: bool | None
    cells: list[Any]  # as the table has them
    line: int = 0


@dataclass(frozen=True)
class Sheet:
    """It has the columns source and rewrite, and may have to and approved."""

    file: Location
    options: Options
    styles: Sequence[str]
    to: str | None = None  # for the rows that name none

    @cached_property
    def table(self) -> Table:
        return self.options.open(self.file, labelled=True)

    def rows(self, reviewed: bool = False) -> Iterator[Rated]:
        """A `reviewed` sheet must have all four columns."""
        table, columns = self.table, Columns(self.table)
        wanted = ["source", "rewrite", *["to"] * (reviewed or "to" in columns.names)]
        places = {name: columns.named(name) for name in wanted + ["approved"] * reviewed}
        for line, raw in table.rows():
            place, cells = f"{table.file}, line {line}", data_cells(table, raw)
            if cells == "more cells than columns":
                raise UserError(f"{place}: has {cells}. Quote the text that holds the separator.")
            if not isinstance(cells, str):
                own = {name: text_of(table, line, cells, column) for name, column in places.items()}
                to = self._style(own.get("to") or self.to, place)
                approved = approval(own.get("approved", ""), place)
                if approved is not None and not to:
                    raise UserError(f"{place}: is reviewed, but `to` is empty. Name its style.")
                yield Rated(own["source"], own["rewrite"], to, approved, cells, line)

    def _style(self, name: str | None, place: str) -> str | None:
        if not name or name in self.styles:
            return name or None
        if label_of(name) not in self.styles:
            raise UserError(
                f"{place}: {unknown('style', name, self.styles)}. Or leave `to` out, for meaning "
                "and language alone."
            )
        return label_of(name)
