"""One file of a corpus, as a stream of labelled texts."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from raytst.corpus.columns import SPLIT_NAMES, STYLE_NAMES, TEXT_NAMES, Columns, label_of
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.lines import TextFile
from raytst.tables.reading import Format, open_table
from raytst.tables.table import NumberedRows, Table, cell_text

_TOTALS = ("total", "totals", "grand total", "sum")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Options:
    """How to read a corpus: the flags of every command that takes one."""

    text_column: str | None = None
    style_column: str | None = None
    context_column: str | None = None
    styles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # name: labels
    format: Format = Format()
    pairs: Sequence[str] = ()  # two columns, each as HEADER or STYLE=HEADER
    to: Sequence[str] = ()  # the only styles to learn to write
    one_style: bool = False  # texts without labels may be examples of a single style

    def __post_init__(self) -> None:
        if self.pairs and (len(self.pairs) != 2 or not all(self.pairs)):
            raise UserError("--pairs takes two columns, for example: --pairs toxic,neutral")
        if self.pairs and (self.text_column or self.style_column):
            raise UserError("--pairs names the texts' columns. Leave out the other column flags.")

    @property
    def pair_columns(self) -> list[str]:
        return [side.partition("=")[2].strip() or side for side in self.pairs]

    @property
    def columns(self) -> list[str]:
        names = (self.text_column, self.style_column, self.context_column, *self.pair_columns)
        return [part for name in names if name for part in (name, *name.split("+"))]

    def text_file(self, file: Location) -> TextFile:
        return TextFile(file, self.format.encoding)

    def open(self, file: Location, labelled: bool) -> Table:
        names = {*TEXT_NAMES, *STYLE_NAMES, *(n.lower() for n in self.columns if not n.isdigit())}
        names |= {"rewrite"} if labelled else set()
        return open_table(file, names, self.format, labelled)


class Row(NamedTuple):
    text: str
    style: str
    split: str = ""  # empty where the files do not say
    context: str = ""
    rewrite: str = ""  # the other side, in a pair
    to: str = ""  # that side's style, if this direction is to be learnt
    rejected: str = ""  # a worse rewrite than `rewrite`, for preference training


RowReader = Callable[[], Iterator[Row | str]]  # yields each Row, or the reason why it is skipped


@dataclass(frozen=True)
class CorpusFile:
    file: Location
    description: str
    parts: Sequence[RowReader]  # which can be read in parallel; most files have only one
    joins_columns: bool = False
    used: frozenset[str] = frozenset()  # the names of a table's text and style columns
    paired: bool = False


def from_lines(text: TextFile, style: str, split: str) -> CorpusFile:
    label = label_of(style)

    def rows() -> Iterator[Row | str]:
        return (Row(line.strip(), label, split) if line.strip() else "empty row" for line in text)

    return CorpusFile(text.file, f"{text.encoding}, one text a line, style {label!r}", [rows])


def from_documents(files: list[Location], options: Options, style: str, split: str) -> CorpusFile:
    def rows() -> Iterator[Row | str]:
        for file in files:
            text = "".join(options.text_file(file)).strip().replace("\r\n", "\n")
            yield Row(text, label_of(style), split) if text else "no text"

    return CorpusFile(files[0].parent, f"one text a file, style {style!r}", [rows])


def from_table(table: Table, options: Options, split: str, style: str = "") -> CorpusFile:
    """With `style`, every row has that style, and no column is needed for it."""
    file, columns = table.file, Columns(table)
    given = [columns.named(name) for name in (options.context_column, options.style_column) if name]
    texts = columns.text(options.text_column, given, labelled=not style)
    label = None if style else columns.style(options.style_column, texts + given)
    if label in texts:
        raise UserError(f"{file}: the text and the style need different columns. Check the flags.")
    # Class names replace their numbers, unless --style speaks of the numbers.
    classes = table.class_names.get(table.columns[label], []) if label is not None else []
    by_number = any(str(v).strip().isdigit() for values in options.styles.values() for v in values)
    names = {str(i): label_of(n) for i, n in enumerate(classes) if not by_number}
    names |= {"-1": ""} if classes else {}
    questions = 0 if label is None else _second_headers(table, label)
    placed = split_and_context(columns, options, split)

    def rows(read: Callable[[], NumberedRows]) -> Iterator[Row | str]:
        yield from ["title above the header"] * table.title_rows + ["second header"] * questions
        seen = set()
        for line, raw in itertools.islice(read(), questions, None):
            if isinstance(cells := data_cells(table, raw, texts[0]), str):
                yield cells
                continue
            text = " ".join([text_of(table, line, cells, column) for column in texts]).strip()
            value = style if label is None else cells[label]
            if not text:
                yield "no text"
            elif isinstance(value, list) and len(value) != 1:
                yield "several labels" if value else "no style"
            elif (
                (name := label_of(value)) not in seen and name.isdigit() and text.lower() in _TOTALS
            ):
                yield "a spreadsheet's total"
            else:
                seen.add(name)
                yield Row(text, names.get(name, name), *placed(line, cells))

    facts = [f"text in {' + '.join(repr(table.columns[column]) for column in texts)}"]
    facts += [f"style {style!r}" if label is None else f"style in {table.columns[label]!r}"]
    used = frozenset(table.columns[c] for c in (*texts, label) if c is not None and table.header)
    parts = [partial(rows, part) for part in table.parts or [table.rows]]
    return CorpusFile(file, describe(table, options, facts), parts, len(texts) > 1, used)


def split_and_context(
    columns: Columns, options: Options, split: str
) -> Callable[[int, list[Any]], tuple[str, str]]:
    """A function that gives the split and the context of a row."""
    stated = None if split else columns.split()
    context = columns.named(options.context_column) if options.context_column else None
    return lambda line, cells: (
        split if stated is None else SPLIT_NAMES.get(label_of(cells[stated]), ""),
        "" if context is None else text_of(columns.table, line, cells, context),
    )


def data_cells(table: Table, raw: list[Any], text: int | None = None) -> list[Any] | str:
    """One cell for each column, or the reason why the row is no data."""
    if (cells := table.fitted(raw, text)) is None:
        return "more cells than columns"
    if not any(cell_text(cell).strip() for cell in cells):
        return "empty row"
    is_header = all(
        cell_text(c).strip() == name for c, name in zip(cells, table.columns, strict=True)
    )
    return "repeated header" if is_header else cells


def text_of(table: Table, line: int, cells: list[Any], column: int) -> str:
    text = table.text(line, cells, column).replace("\r\n", "\n").strip()
    if table.kind == "jsonl" and _SURROGATE.search(text):
        raise UserError(f"{table.file}, line {line}: has half of a \\u pair. Mend or remove it.")
    return text


def describe(table: Table, options: Options, facts: list[str]) -> str:
    kind = f"separated by {table.delimiter!r}" if table.delimiter else table.kind
    context = options.context_column and f"context in {options.context_column!r}"
    header = "" if table.header else "no header"
    return ", ".join(filter(None, [kind, table.sheet, table.encoding, header, *facts, context]))


def _second_headers(table: Table, label: int) -> int:
    """A survey's export has a row or two of questions, whose "labels" have the most words."""
    labels = [label_of(cells[label : label + 1]) for cells in table.head]
    rest = labels[2:] if table.header_line else []
    if len(rest) < 8 or len(set(rest)) > len(rest) / 2:
        return 0
    most = max(len(x.split()) for x in rest) if any(map(str.isalpha, "".join(rest))) else 0
    first, second = (
        len(x) > 3 and x not in rest and len(re.findall(r"[^\W\d]+", x)) > most for x in labels[:2]
    )
    return first + (first and second)
