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
from raytst.tables.lines import MAX_LINE, TextFile, too_long
from raytst.tables.reading import Format, open_table
from raytst.tables.table import Rows, Table, cell_text

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Options:
    """How to read a corpus: the flags of every command that takes one."""

    text_column: str | None = None
    style_column: str | None = None
    context_column: str | None = None
    styles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # name: labels
    format: Format = Format()
    pairs: Sequence[str] = ()  # two columns, each named after its style
    to: Sequence[str] = ()  # the only styles to learn to write
    one_style: bool = False  # texts without labels may be examples of a single style

    def __post_init__(self) -> None:
        if self.pairs and (len(self.pairs) != 2 or not all(self.pairs)):
            raise UserError("--pairs takes two columns, for example: --pairs toxic,neutral")
        if self.pairs and (self.text_column or self.style_column):
            raise UserError("--pairs names the texts' columns. Leave out the other column flags.")

    @property
    def columns(self) -> list[str]:
        names = (self.text_column, self.style_column, self.context_column, *self.pairs)
        return [part for name in names if name for part in (name, *name.split("+"))]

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


@dataclass(frozen=True)
class Source:
    """`rows` yields a Row for each row, or the reason why it is skipped."""

    file: Location
    description: str
    rows: Callable[[], Iterator[Row | str]]
    joins_columns: bool = False
    used: frozenset[str] = frozenset()  # the names of a table's text and style columns
    paired: bool = False
    parts: Sequence[Callable[[], Iterator[Row | str]]] = ()  # of `rows`, if it has several


def line_source(file: Location, options: Options, style: str, split: str) -> Source:
    text, label = TextFile(file, options.format.encoding), label_of(style)

    def rows() -> Iterator[Row | str]:
        return (Row(line.strip(), label, split) if line.strip() else "empty row" for line in text)

    return Source(file, f"{text.encoding}, one text a line, style {label!r}", rows)


def labelled_source(file: Location, labels: Location, options: Options, split: str) -> Source:
    """Line n of `labels` is the label of line n of `file`."""
    texts, names = (TextFile(each, options.format.encoding) for each in (file, labels))

    def rows() -> Iterator[Row | str]:
        for number, (text, label) in enumerate(itertools.zip_longest(texts, names), 1):
            if None in (text, label) and (text or label).strip():
                raise UserError(f"{file}, line {number}: it and {labels.name} differ in length.")
            yield Row(text.strip(), label_of(label), split) if text and text.strip() else "no text"

    return Source(file, f"{texts.encoding}, one text a line, labels in {labels.name}", rows)


def document_source(files: list[Location], options: Options, style: str, split: str) -> Source:
    def rows() -> Iterator[Row | str]:
        for file in files:
            text = "".join(TextFile(file, options.format.encoding)).strip().replace("\r\n", "\n")
            yield Row(text, label_of(style), split) if text else "no text"

    return Source(files[0].parent, f"one text a file, style {style!r}", rows)


def table_source(table: Table, options: Options, split: str, style: str = "") -> Source:
    """With `style`, every row has that style, and no column is needed for it."""
    file, columns = table.file, Columns(table)
    given = [columns.named(name) for name in (options.context_column, options.style_column) if name]
    texts = columns.text(options.text_column, given, labelled=not style)
    context = given[0] if options.context_column else None
    label = None if style else columns.style(options.style_column, texts + given)
    if label in texts:
        raise UserError(f"{file}: the text and the style need different columns. Check the flags.")
    # Class names replace their numbers, unless --style speaks of the numbers.
    classes = table.class_names.get(table.columns[label], []) if label is not None else []
    by_number = any(str(v).strip().isdigit() for values in options.styles.values() for v in values)
    names = {str(i): label_of(n) for i, n in enumerate(classes) if not by_number}
    names |= {"-1": ""} if classes else {}
    subtitles = 0 if label is None else _second_headers(table, label)
    split_column, width = columns.split, len(table.columns)

    def rows(read: Rows = table.rows) -> Iterator[Row | str]:
        yield from ["title above the header"] * table.title_rows + ["second header"] * subtitles
        for line, raw in itertools.islice(read(), subtitles, None):
            if (values := raw if len(raw) == width else table.fitted(raw, texts[0])) is None:
                yield "more cells than columns"
                continue
            cells = text_cells(table, line, values)
            text = " ".join([cells[c] for c in texts]).strip() if texts[1:] else cells[texts[0]]
            if len(text) > MAX_LINE:
                raise too_long(f"{file}, line {line}")
            value = style if label is None else values[label]
            if not text:
                yield "no text" if any(cells) else "empty row"
            elif cells == table.columns:
                yield "repeated header"
            elif isinstance(value, list) and len(value) != 1:
                yield "several labels" if value else "no style"
            else:
                name = label_of(value)
                stated = (
                    "" if split_column is None else SPLIT_NAMES.get(label_of(cells[split_column]))
                )
                beside = "" if context is None else cells[context]
                yield Row(text, names.get(name, name), split or stated or "", beside)

    facts = [
        f"text in {' + '.join(repr(table.columns[column]) for column in texts)}",
        f"style {style!r}" if label is None else f"style in {table.columns[label]!r}",
        "" if context is None else f"context in {table.columns[context]!r}",
    ]
    used = frozenset(table.columns[c] for c in (*texts, label) if c is not None and table.header)
    parts = [partial(rows, part) for part in table.parts]
    return Source(file, describe(table, facts), rows, len(texts) > 1, used, parts=parts)


def text_cells(table: Table, line: int, values: list[Any]) -> list[str]:
    cells = [cell_text(cell).replace("\r\n", "\n").strip() for cell in values]
    if table.kind == "jsonl" and _SURROGATE.search("".join(cells)):
        raise UserError(f"{table.file}, line {line}: has half of a \\u pair. Mend or remove it.")
    return cells


def describe(table: Table, facts: list[str]) -> str:
    kind = f"separated by {table.delimiter!r}" if table.delimiter else table.kind
    header = "" if table.header else "no header"
    return ", ".join(filter(None, [kind, table.encoding, header, *facts]))


def _second_headers(table: Table, label: int) -> int:
    """A survey's export has a row or two of questions, whose "labels" are the wordiest."""
    if table.kind not in ("delimited", "xlsx") or not table.header:
        return 0
    labels = [
        label_of(cells[label : label + 1]) for _, cells in itertools.islice(table.rows(), 500)
    ]
    if len(rest := labels[2:]) < 8 or len(set(rest)) > len(rest) / 2:
        return 0
    numbers = not any(map(str.isalpha, "".join(rest)))
    most = 0 if numbers else max(len(each.split()) for each in rest)
    is_header = [
        len(x) > 3 and x not in rest and len(re.findall(r"[^\W\d]+", x)) > most for x in labels
    ]
    return is_header[0] + (is_header[0] and is_header[1])
