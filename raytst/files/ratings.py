"""A table of anyone's rewrites, perhaps with a reviewer's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from raytst.corpus.columns import Columns, label_of
from raytst.corpus.pairs import approval, cells_of
from raytst.corpus.sources import Options
from raytst.errors import UserError, unknown
from raytst.storage import Location
from raytst.tables.table import Table


class Rated(NamedTuple):
    source: str
    rewrite: str
    to: str | None
    approved: bool | None
    cells: list[Any]  # as the table has them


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
        names = {name.strip().lower() for name in table.columns}
        wanted = ["source", "rewrite", *["to"] * (reviewed or "to" in names)]
        places = {name: columns.named(name) for name in wanted + ["approved"] * reviewed}
        for line, raw in table.rows():
            place, cells = f"{table.file}, line {line}", cells_of(table, line, raw)
            if cells == "more cells than columns":
                raise UserError(f"{place}: has {cells}. Quote the text that holds the separator.")
            if not isinstance(cells, str):
                own = {name: cells[column] for name, column in places.items()}
                to = self._style(own.get("to") or self.to, place)
                approved = approval(own.get("approved", ""), place)
                if approved is not None and not to:
                    raise UserError(f"{place}: is reviewed, but `to` is empty. Name its style.")
                yield Rated(
                    own["source"], own["rewrite"], to, approved, [*raw, *[None] * len(cells)]
                )

    def _style(self, name: str | None, place: str) -> str | None:
        if not name or name in self.styles:
            return name or None
        if label_of(name) not in self.styles:
            raise UserError(
                f"{place}: {unknown('style', name, self.styles)}. Or leave `to` out, for meaning "
                "and language alone."
            )
        return label_of(name)
