"""Rewrite an Input, and write each row's result in its place."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from raytst.console import note
from raytst.files.assess import FIGURES, figures
from raytst.files.inputs import Input, Record
from raytst.files.outputs import unique_names, write_extended, write_lines
from raytst.methods.base import DEFAULT_STRENGTH
from raytst.rewriter import Rewrite, Rewriter
from raytst.rewriter.records import Request
from raytst.storage import Location
from raytst.tables.table import TABLE_KINDS, kind_of

_REVIEW = ("source", "rewrite", "to", "status", "why", *FIGURES, "approved", "correction")
_MOST_NAMED = 20  # rows on standard error, where the output itself has each row's status

Results = Iterable[tuple[Record, Rewrite]]


@dataclass(frozen=True)
class Task:
    model: Location
    to: str | None
    strength: float | None
    keep: Sequence[str]
    n_best: int = 1
    quality: bool = False
    min_quality: float | None = None
    teacher: str | None = field(default=None, repr=False)
    teacher_model: str | None = None
    max_requests: int | None = None

    def load(self, device: str | None = None) -> Rewriter:
        rewriter = Rewriter.load(
            self.model, device, self.teacher, self.teacher_model, self.max_requests
        )
        self.apply(rewriter, [], [])  # a bad style or strength fails before any input is read
        return rewriter

    def request(self, rewriter: Rewriter, text: str, context: str) -> Request:
        strength = DEFAULT_STRENGTH if self.strength is None else self.strength
        options = (strength, self.keep, self.n_best, self.quality, self.min_quality)
        return Request(text, self.to or rewriter.targets[0], context, *options)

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
    as_table = not as_json and (source.table or (output and kind_of(output) in TABLE_KINDS))
    statuses: Counter[str] = Counter()
    by_teacher = 0

    def counted() -> Iterator[tuple[Record, Rewrite]]:
        nonlocal by_teacher
        for record, rewrite in results:
            statuses[rewrite.status] += 1
            by_teacher += rewrite.by == "teacher"
            if (task.quality or task.min_quality) and not rewrite.quality:
                statuses["without an estimate, being empty, too long or not English"] += 1
            yield record, rewrite
            is_named = not (as_table or as_json) or statuses[rewrite.status] <= _MOST_NAMED
            if is_named and rewrite.status in ("failed", "withheld"):
                reasons = ", ".join(dict.fromkeys(each.reason for each in rewrite.failures))
                note(f"line {record.line}: {rewrite.status}" + (f" ({reasons})" if reasons else ""))

    if as_json:
        write_lines((json.dumps(rewrite.to_dict()) + "\n" for _, rewrite in counted()), output)
    elif as_table:
        own = source.table.own_columns if source.table else []
        by = ["by"] if task.teacher else []
        if task.quality:  # these columns keep their names, so that the sheet can be read back
            rows = (
                (record.line, [*record.cells, *_review(r), *[r.by for _ in by]])
                for record, r in counted()
            )
            write_extended(source.table, rows, unique_names(own, [*_REVIEW, *by]), FIGURES, output)
        else:
            rows = (
                (
                    record.line,
                    [
                        *(record.cells or [record.text]),
                        _text(r),
                        r.status,
                        _why(r),
                        *[r.by for _ in by],
                    ],
                )
                for record, r in counted()
            )
            columns = unique_names([*(own or ["text"]), "rewrite", "status", "why", *by])
            write_extended(source.table, rows, columns, (), output)
    else:
        shown = _with_figures if task.quality and not output else _text
        write_lines((shown(rewrite) + record.ending for record, rewrite in counted()), output)
    if output or statuses.keys() - {"rewritten", "unchanged"}:
        note(", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "no rows")
    if task.teacher:
        note(f"{by_teacher:,} with text from the teacher")


def _text(rewrite: Rewrite) -> str:
    """The `text` of a withheld Rewrite is its source, which must not pass for a rewrite."""
    return "" if rewrite.status == "withheld" else rewrite.text


def _why(rewrite: Rewrite) -> str:
    """Each reason, followed by its sentence if that is not the whole text."""
    whole = rewrite.source.strip()
    return " | ".join(
        each.reason if each.sentence.strip() == whole else f"{each.reason}: {each.sentence}"
        for each in rewrite.failures
    )


def _with_figures(rewrite: Rewrite) -> str:
    named = vars(rewrite.quality).items() if rewrite.quality else ()
    shown = ", ".join(f"{name} {value:.2f}" for name, value in named if value is not None)
    return f"{_text(rewrite)}\t({shown or 'no estimate'})"


def _review(rewrite: Rewrite) -> list[Any]:
    """A withheld attempt stands under `rewrite`, since that is what a reviewer can judge."""
    attempts = [each.text for each in rewrite.alternatives or () if each.text != rewrite.source]
    text = _text(rewrite) or next(iter(attempts), "")
    cells = [rewrite.source, text, rewrite.to, rewrite.status, _why(rewrite)]
    return [*cells, *figures(rewrite.quality), None, None]
