"""From the files' labels to the corpus's styles."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from raytst.corpus.columns import MAX_STYLES, label_of
from raytst.corpus.sources import Row, Source
from raytst.errors import UserError, quoted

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

    def rows(self, skipped: Counter[str]) -> Iterator[Row]:
        """The rows that have a style. The others are counted by their reason."""
        labels: set[str] = set()
        for source in self._sources:
            for row in source.rows():
                if isinstance(row, str):
                    skipped[row] += 1
                    continue
                if row.style not in labels and row.style.isdigit() and row.text.lower() in _TOTALS:
                    skipped["a spreadsheet's total"] += 1
                    continue
                if len(labels) < 10 * MAX_STYLES:
                    labels.add(row.style)
                if not self._renames and len(labels) > MAX_STYLES:
                    raise UserError(
                        f"{source.file}: has over {MAX_STYLES} styles, which is the limit. Check "
                        "--style-column, or merge labels with --style NAME=VALUE,VALUE."
                    )
                if self._lacks_style(row.style):
                    skipped["no style"] += 1
                elif (style := self.of(row.style)) is None:
                    skipped["label not chosen by --style"] += 1
                else:
                    yield row if style == row.style else row._replace(style=style)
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
