"""Rewrite an Input, and write each row's result in its place."""

import itertools
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from raytst.console import note, printable
from raytst.errors import UserError, full_disk_named
from raytst.files.inputs import Input, Record
from raytst.rewriter import Rewrite, Rewriter
from raytst.storage import Location
from raytst.tables import writing
from raytst.tables.table import TABLE_KINDS, cell_text, kind_of

Results = Iterable[tuple[Record, Rewrite]]


@dataclass(frozen=True)
class Task:
    model: Location
    to: str
    strength: float | None
    keep: Sequence[str]
    n_best: int = 1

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
        )


def rewrite_here(task: Task, rewriter: Rewriter, source: Input) -> Results:
    for chunk in source.chunks():
        rewrites = task.apply(rewriter, [r.text for r in chunk], [r.context for r in chunk])
        yield from zip(chunk, rewrites, strict=True)


def check_output(source: Input, output: Location | None, as_json: bool) -> None:
    if output is None:
        return
    if output.is_folder():
        raise UserError(f"{output}: is a folder. Give --output the name of a file.")
    if output == source.file or _same_file(output, source.file):
        raise UserError(
            f"{output}: is the input, which is never replaced. Choose another --output."
        )
    if output.name.lower().endswith((".zip", ".arrow")):
        raise UserError(f"{output}: raytst does not write that format. Use .gz or .parquet.")
    if as_json and kind_of(output) in ("csv", "tsv", "tab", "xlsx", "parquet"):
        raise UserError(f"{output}: --json writes JSON Lines. Name the file .jsonl.")


def _same_file(output: Location, source: Location | None) -> bool:
    try:
        read = os.stat(source.uri) if source else os.fstat(sys.stdin.fileno())
        return os.path.samestat(os.stat(output.uri), read) and os.path.isfile(output.uri)
    except (OSError, ValueError):
        return False


def write_results(source: Input, results: Results, output: Location | None, as_json: bool) -> None:
    statuses: Counter[str] = Counter()

    def counted() -> Iterator[tuple[Record, Rewrite]]:
        for record, rewrite in results:
            statuses[rewrite.status] += 1
            yield record, rewrite

    writer = _Writer(source, counted(), kind_of(output) if output else "", as_json)
    if output is None:
        writer.to_stream(_Terminal() if sys.stdout.isatty() else _utf8_output())
    elif not output.is_remote and os.path.exists(output.uri) and not os.path.isfile(output.uri):
        with full_disk_named(output):  # a device or a pipe cannot be replaced
            writer.to_file(Path(output.uri), packed=False)
    else:
        with output.staged() as draft:
            writer.to_file(draft, packed=output.name.endswith(".gz"))
    if output or statuses["failed"]:
        note(", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "no rows")


class _Terminal:
    def write(self, text: str) -> None:
        print(printable(text.replace("\r\n", "\n")), end="", flush=True)


def _utf8_output() -> IO[str]:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return sys.stdout


@dataclass
class _Writer:
    source: Input
    results: Results
    kind: str
    as_json: bool

    def to_file(self, path: Path, packed: bool) -> None:
        if self.kind == "xlsx":
            writing.write_sheet(path, self._with_header())
        elif self.kind == "parquet":
            self._parquet(path)
        else:
            with writing.text_sink(path, packed) as sink:
                self.to_stream(sink)

    def to_stream(self, sink: Any) -> None:
        table, kind = self.source.table, self.kind
        if self.as_json:
            for _, rewrite in self.results:
                sink.write(json.dumps(rewrite.to_dict()) + "\n")
        elif not table and kind not in TABLE_KINDS:
            for record, rewrite in self.results:
                sink.write(rewrite.text + record.ending)
        elif kind in ("jsonl", "ndjson", "json") or (
            table and table.kind == "jsonl" and kind not in TABLE_KINDS
        ):
            writing.write_json_lines(sink, self._columns(), self._rows())
        else:
            own = table.delimiter if table else ""
            delimiter = {"tsv": "\t", "tab": "\t", "csv": own.strip("\t@")}.get(kind, own)
            writing.write_delimited(sink, self._with_header(), delimiter or ",")

    def _columns(self) -> list[str]:
        """The input's columns and the two new ones. A name that is taken gets a number."""
        names: list[str] = []
        table = self.source.table
        own = table.columns[: len(table.columns) - table.nested] if table else ["text"]
        for name in (*own, "rewrite", "status"):
            options = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
            names.append(next(option for option in options if option not in names))
            if names[-1] != name:
                note(f"There is already a column {name!r}, so the next is named {names[-1]!r}")
        return names

    def _rows(self) -> Iterator[list[Any]]:
        for record, rewrite in self.results:
            yield [*(record.cells or [record.text]), rewrite.text, rewrite.status]

    def _with_header(self) -> Iterator[list[Any]]:
        if not self.source.table or self.source.table.header:
            yield self._columns()
        yield from self._rows()

    def _parquet(self, path: Path) -> None:
        """Parquet keeps its column types. Other tables have none, and give strings."""
        schema = self.source.table.schema if self.source.table else None
        types = itertools.chain(schema.types if schema else (), itertools.repeat(pa.string()))
        rows = self._rows()
        if not schema:
            rows = ([None if cell is None else cell_text(cell) for cell in row] for row in rows)
        writing.write_parquet(path, pa.schema(zip(self._columns(), types, strict=False)), rows)
