"""What is to be rewritten: arguments, standard input, lines of text, or a table."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from raytst.console import note
from raytst.corpus.columns import Columns
from raytst.corpus.sources import Options
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables import lines
from raytst.tables.binary import unzipped
from raytst.tables.table import TABLE_KINDS, Table, kind_of

CHUNK_ROWS = 4096
CHUNK_CHARACTERS = 1_000_000


class Record(NamedTuple):
    text: str
    context: str
    cells: Sequence[Any] = ()  # of its row in a table
    ending: str = "\n"  # of its line in a text file
    line: int = 0


@dataclass(frozen=True)
class Input:
    records: Callable[[], Iterator[Record]]
    file: Location | None = None
    table: Table | None = None
    interactive: bool = False

    def chunks(self) -> Iterator[list[Record]]:
        """Bounded lists of records. A person at a keyboard gets each line answered at once."""
        chunk, size = [], 0
        for record in self.records():
            chunk.append(record)
            size += len(record.text) + len(record.context)
            if self.interactive or len(chunk) == CHUNK_ROWS or size > CHUNK_CHARACTERS:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk


def open_input(
    texts: Sequence[str] | None, path: str | None, options: Options, context: str
) -> Input:
    if texts and path:
        raise UserError("there is both TEXT and --input. Give one of them.")
    file = Location.of(path) if path and path != "-" else None
    inner = unzipped(file) if file else None
    if inner and (options.columns or options.format.separator or kind_of(inner) in TABLE_KINDS):
        return replace(_table(inner, options, context), file=file)
    if options.columns:
        raise UserError("--text-column and --context-column need a table. Give one with --input.")
    if texts:
        return Input(lambda: (Record(t, context, line=n) for n, t in enumerate(texts, 1)))
    if file and not file.exists():
        raise UserError(f"{file}: does not exist. Check --input.")

    def records() -> Iterator[Record]:
        encoding = options.format.encoding
        read = lines.TextFile(inner, encoding) if inner else _standard_input(encoding)
        for number, line in enumerate(read, 1):
            ending = "\r\n" if line.endswith("\r\n") else "\n"
            yield Record(lines.bare(line), context, (), ending, number)

    return Input(records, file, interactive=not file and sys.stdin.isatty())


def _standard_input(encoding: str | None) -> Iterator[str]:
    """A stream cannot be read twice, so only what has already arrived is sampled."""
    stream: Any = sys.stdin.buffer
    head = stream.peek() if hasattr(stream, "peek") and not stream.isatty() else b""
    encoding = encoding or lines.guess_encoding(head)
    return lines.decoded_lines(stream, encoding, "standard input")


def _table(file: Location, options: Options, context: str) -> Input:
    table = options.open(file, labelled=False)
    columns = Columns(table)
    beside = [columns.named(options.context_column)] if options.context_column else []
    texts = columns.text(options.text_column, beside)
    if table.title_rows:
        note(f"{file}: {table.title_rows} title rows above the header are not rewritten")

    def records() -> Iterator[Record]:
        for line, raw in table.rows():
            cells = table.fitted(raw, texts[0])
            if cells is None:
                raise UserError(
                    f"{file}, line {line}: has {len(raw)} cells for {len(table.columns)} columns. "
                    "Quote the text that holds the separator, or name that with --separator."
                )
            text = " ".join(table.text(line, cells, column) for column in texts)
            own = table.text(line, cells, beside[0]) if beside else context
            yield Record(text, own, cells[: len(table.own_columns)], line=line)

    return Input(records, file, table)
