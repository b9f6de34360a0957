"""Where results go: a terminal, a pipe, or a file whose ending chooses the format."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from raytst.console import note, printable
from raytst.errors import UserError, full_disk_named
from raytst.storage import Location
from raytst.tables import writing
from raytst.tables.table import TABLE_KINDS, Table, cell_text, kind_of


def check_output(source: Location | None, output: Location | None, as_json: bool) -> None:
    if output is None:
        return
    if output.is_folder():
        raise UserError(f"{output}: is a folder. Give --output the name of a file.")
    if output == source or _same_file(output, source):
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


@dataclass(frozen=True)
class Rows:
    """The rows of an input, with more columns."""

    rows: Iterable[Sequence[Any]]
    columns: list[str]
    like: Table | None  # the input, whose format and column types are kept
    numbers: Sequence[str] = ()  # the new columns that hold numbers
    header: bool = True

    def to_file(self, path: Path, kind: str, packed: bool) -> None:
        if kind == "xlsx":
            writing.write_sheet(path, self._with_header())
        elif kind == "parquet":
            self._parquet(path)
        else:
            with writing.text_sink(path, packed) as sink:
                self.to_stream(sink, kind)

    def to_stream(self, sink: Any, kind: str) -> None:
        table = self.like
        if kind in ("jsonl", "ndjson", "json") or (
            table and table.kind == "jsonl" and kind not in TABLE_KINDS
        ):
            writing.write_json_lines(sink, self.columns, self.rows)
        else:
            own = table.delimiter if table else ""
            delimiter = {"tsv": "\t", "tab": "\t", "csv": own.strip("\t@")}.get(kind, own)
            writing.write_delimited(sink, self._with_header(), delimiter or ",")

    def _with_header(self) -> Iterator[Sequence[Any]]:
        return itertools.chain([self.columns] * self.header, self.rows)

    def _parquet(self, path: Path) -> None:
        """Parquet keeps its column types. Other tables have none, and give strings."""
        own = self.like.schema.types if self.like and self.like.schema else []
        own = own[: len(own_columns(self.like))]
        new = [pa.float64() if n in self.numbers else pa.string() for n in self.columns[len(own) :]]
        spelt = [False] * len(own) + [kind == pa.string() for kind in new]
        rows = (
            [cell_text(c) if s and c is not None else c for c, s in zip(row, spelt, strict=True)]
            for row in self.rows
        )
        writing.write_parquet(path, pa.schema(zip(self.columns, own + new, strict=True)), rows)


@dataclass(frozen=True)
class Lines:
    lines: Iterable[str]  # each with its ending

    def to_file(self, path: Path, kind: str, packed: bool) -> None:
        with writing.text_sink(path, packed) as sink:
            self.to_stream(sink, kind)

    def to_stream(self, sink: Any, kind: str) -> None:
        for line in self.lines:
            sink.write(line)


def own_columns(table: Table | None) -> list[str]:
    return table.columns[: len(table.columns) - table.nested] if table else []


def unique_names(names: Sequence[str], fixed: Sequence[str] = ()) -> list[str]:
    """A name that is taken gets a number. The `fixed` ones come last, and keep theirs."""
    found: list[str] = []
    for name in names:
        options = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        found.append(next(o for o in options if o not in found and o.strip().lower() not in fixed))
        if found[-1] != name:
            note(f"There is already a column {name!r}, so the other is named {found[-1]!r}")
    return [*found, *fixed]


def write_output(content: Rows | Lines, output: Location | None) -> None:
    if output is None:
        content.to_stream(_Terminal() if sys.stdout.isatty() else _utf8_output(), "")
    elif not output.is_remote and os.path.exists(output.uri) and not os.path.isfile(output.uri):
        with full_disk_named(output):  # a device or a pipe cannot be replaced
            content.to_file(Path(output.uri), kind_of(output), packed=False)
    else:
        with output.staged() as draft:
            content.to_file(draft, kind_of(output), packed=output.name.endswith(".gz"))


class _Terminal:
    def write(self, text: str) -> None:
        print(printable(text.replace("\r\n", "\n")), end="", flush=True)


def _utf8_output() -> IO[str]:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return sys.stdout
