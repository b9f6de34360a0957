"""Rewrite an Input, and write each row's result in its place."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from raytst.console import note
from raytst.files.assess import FIGURES, figures
from raytst.files.inputs import Input, Record
from raytst.files.outputs import Lines, Rows, own_columns, unique_names, write_output
from raytst.rewriter import Rewrite, Rewriter
from raytst.storage import Location
from raytst.tables.table import TABLE_KINDS, kind_of

_REVIEW = ("source", "rewrite", "to", "status", *FIGURES, "approved", "correction")

Results = Iterable[tuple[Record, Rewrite]]


@dataclass(frozen=True)
class Task:
    model: Location
    to: str
    strength: float | None
    keep: Sequence[str]
    n_best: int = 1
    quality: bool = False
    min_quality: float | None = None

    def load(self, device: str | None = None) -> Rewriter:
        rewriter = Rewriter.load(self.model, device)
        self.apply(rewriter, [], [])  # a bad style or strength fails before any input is read
        return rewriter

    def apply(self, rewriter: Rewriter, texts: list[str], contexts: list[str]) -> list[Rewrite]:
        return rewriter.transfer(
            texts,
            self.to,
            context=contexts,
            strength=self.strength,
            keep=self.keep,
            n_best=self.n_best,
            quality=self.quality,
            min_quality=self.min_quality,
        )


def rewrite_here(task: Task, rewriter: Rewriter, source: Input) -> Results:
    for chunk in source.chunks():
        rewrites = task.apply(rewriter, [r.text for r in chunk], [r.context for r in chunk])
        yield from zip(chunk, rewrites, strict=True)


def write_results(
    task: Task, source: Input, results: Results, output: Location | None, as_json: bool
) -> None:
    statuses: Counter[str] = Counter()
    unjudged = "without an estimate, being empty, too long or not English"

    def counted() -> Iterator[tuple[Record, Rewrite]]:
        for record, rewrite in results:
            statuses[rewrite.status] += 1
            if (task.quality or task.min_quality) and not rewrite.quality:
                statuses[unjudged] += 1
            yield record, rewrite

    content: Rows | Lines
    if as_json:
        content = Lines(json.dumps(rewrite.to_dict()) + "\n" for _, rewrite in counted())
    elif source.table or (output and kind_of(output) in TABLE_KINDS):
        content = (_review_sheet if task.quality else _table)(source, counted())
    elif task.quality and not output:
        content = Lines(f"{r.text}\t{_summary(r)}{record.ending}" for record, r in counted())
    else:
        content = Lines(rewrite.text + record.ending for record, rewrite in counted())
    write_output(content, output)
    if output or statuses.keys() - {"rewritten", "unchanged"}:
        note(", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "no rows")


def _summary(rewrite: Rewrite) -> str:
    if not rewrite.quality:
        return "(no estimate)"
    return f"({', '.join(f'{name} {value:.2f}' for name, value in vars(rewrite.quality).items())})"


def _table(source: Input, results: Results) -> Rows:
    columns = unique_names([*(own_columns(source.table) or ["text"]), "rewrite", "status"])
    rows = ([*(record.cells or [record.text]), r.text, r.status] for record, r in results)
    return Rows(rows, columns, source.table, header=not source.table or source.table.header)


def _review_sheet(source: Input, results: Results) -> Rows:
    """Its own columns keep their names, so that it can be read back as pairs or as ratings.

    A withheld attempt stands in `rewrite`, since that is what a reviewer can judge.
    """

    def row(record: Record, rewrite: Rewrite) -> list[Any]:
        shown = (rewrite.alternatives or [rewrite])[0] if rewrite.status == "withheld" else rewrite
        texts = [rewrite.source, shown.text, rewrite.to, rewrite.status]
        return [*record.cells, *texts, *figures(rewrite.quality), None, None]

    columns = unique_names(own_columns(source.table), _REVIEW)
    return Rows((row(*result) for result in results), columns, source.table, FIGURES)
