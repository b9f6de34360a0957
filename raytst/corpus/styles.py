"""From the files' labels to the corpus's styles."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raytst.corpus.columns import MAX_STYLES, label_of
from raytst.corpus.parsing import Parsed
from raytst.corpus.sources import Row, Source
from raytst.errors import UserError, quoted
from raytst.tables.arrow import looked_up, tally, with_column

_MISSING = re.compile(r"|nan|n/a|#n/a|#\S+[!?]")  # as pandas and spreadsheets write a gap
_TOTALS = ("total", "totals", "grand total", "sum")


class Styles:
    def __init__(
        self, sources: list[Source], chosen: Mapping[str, Sequence[str]], name: str
    ) -> None:
        self._sources, self._name, self._renames = sources, name, dict[str, str]()
        for style, labels in chosen.items():
            for label in map(label_of, labels):
                if self._renames.setdefault(label, style) != style:
                    raise UserError(f"--style gives the label {label!r} to two styles. Keep one.")

    def of(self, label: str) -> str | None:
        return self._renames.get(label) if self._renames else label

    def applied(self, parsed: Parsed, skipped: Counter[str]) -> Iterator[pa.Table]:
        """The rows that have a style. The others are counted by their reason."""
        labels: set[str] = set()
        for part, table in parsed:
            skipped += tally(table.filter(pc.field("skipped") != "")["skipped"])
            table = table.filter(pc.field("skipped") == "")
            if totals := _totals(table, labels):
                skipped["a spreadsheet's total"] += len(totals)
                table = table.take(np.delete(np.arange(len(table)), totals))
            counts = tally(table["style"])
            labels.update(counts if len(labels) < 10 * MAX_STYLES else ())
            if not self._renames and len(labels) > MAX_STYLES:
                raise UserError(
                    f"{part.file}: has over {MAX_STYLES} styles, which is the limit. Check "
                    "--style-column, or merge labels with --style NAME=VALUE,VALUE."
                )
            styles = {}
            for label, count in counts.items():
                if self._lacks_style(label):
                    skipped["no style"] += count
                elif (style := self.of(label)) is None:
                    skipped["label not chosen by --style"] += count
                else:
                    styles[label] = style
            yield with_column(table, "style", looked_up(table["style"], styles)).drop_null()
        missing = [label for label in self._renames if label not in labels]
        if missing and len(labels) < 10 * MAX_STYLES:
            raise UserError(
                f"{self._name}: no row has the label {quoted(missing)} that --style names. "
                f"The labels are {quoted(sorted(labels)[:MAX_STYLES])}."
            )

    def _lacks_style(self, label: str) -> bool:
        """A "-" marks a missing label too, unless it stands opposite a "+"."""
        blank = bool(_MISSING.fullmatch(label)) or (label == "-" and not self._has_plus)
        return blank and label not in self._renames

    @cached_property
    def _has_plus(self) -> bool:
        rows = (row for source in self._sources for row in source.rows())
        return any(isinstance(row, Row) and row.style == "+" for row in rows)


def _totals(table: pa.Table, earlier: set[str]) -> list[int]:
    """The rows that say "total", beside a number that has labelled no row above them."""
    says_total = pc.is_in(pc.utf8_lower(table["text"]), pa.array(_TOTALS))
    if not pc.any(says_total).as_py():
        return []
    found, seen = [], set(earlier)
    for row, label in enumerate(table["style"].to_pylist()):
        if says_total[row].as_py() and label.isdigit() and label not in seen:
            found.append(row)
        else:
            seen.add(label)
    return found
