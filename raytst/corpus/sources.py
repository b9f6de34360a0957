"""One file of a corpus, as a stream of labelled texts."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from raytst.corpus.columns import SPLIT_NAMES, Columns, normal_label
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.lines import TextFile
from raytst.tables.reading import Table, cell_text, open_table

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Options:
    """How to read a corpus: the flags of every command that takes one."""

    text_column: str | None = None
    style_column: str | None = None
    context_column: str | None = None
    styles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # name: labels

    @property
    def columns(self) -> list[str]:
        names = (self.text_column, self.style_column, self.context_column)
        return [part for name in names if name for part in (name, *name.split("+"))]


class Row(NamedTuple):
    text: str
    style: str
    split: str = ""  # empty where the files do not say
    context: str = ""


@dataclass(frozen=True)
class Source:
    """`rows` yields a Row for each row, or the reason why it is skipped."""

    file: str
    description: str
    rows: Callable[[], Iterator[Row | str]]
    joins_columns: bool = False


def line_source(file: Location, style: str, split: str) -> Source:
    text, label = TextFile(file), normal_label(style)

    def rows() -> Iterator[Row | str]:
        return (Row(line.strip(), label, split) if line.strip() else "empty row" for line in text)

    return Source(str(file), f"{text.encoding}, one text a line, style {label!r}", rows)


def table_source(file: Location, options: Options, split: str, style: str = "") -> Source:
    """With `style`, every row has that style, and no column is needed for it."""
    table = open_table(file, options.columns, labelled=not style)
    columns = Columns(table)
    given = [columns.named(name) for name in (options.context_column, options.style_column) if name]
    texts = columns.text(options.text_column, given)
    context = given[0] if options.context_column else None
    label = None if style else columns.style(options.style_column, texts + given)
    if label in texts:
        raise UserError(f"{file}: the text and the style need different columns. Check the flags.")

    def rows() -> Iterator[Row | str]:
        yield from ["title above the header"] * table.title_rows
        for line, raw in table.rows():
            cells = fitted(table, raw, texts[0])
            if cells is None:
                yield "more cells than columns"
                continue
            cells = [cell_text(cell).strip() for cell in cells]
            if table.kind == "jsonl" and _SURROGATE.search("".join(cells)):
                raise UserError(f"{file}, line {line}: has half of a \\u pair. Mend or remove it.")
            text = " ".join(cells[column] for column in texts).strip()
            if not text:
                yield "no text" if any(cells) else "empty row"
            elif cells == table.columns:
                yield "repeated header"
            else:
                stated = "" if columns.split is None else normal_label(cells[columns.split])
                yield Row(
                    text,
                    normal_label(style if label is None else cells[label]),
                    split or SPLIT_NAMES.get(stated, ""),
                    "" if context is None else cells[context],
                )

    facts = [
        f"separated by {table.delimiter!r}" if table.delimiter else table.kind,
        table.encoding,
        "" if table.header else "no header",
        f"text in {' + '.join(repr(table.columns[column]) for column in texts)}",
        f"style {style!r}" if label is None else f"style in {table.columns[label]!r}",
        "" if context is None else f"context in {table.columns[context]!r}",
    ]
    return Source(str(file), ", ".join(filter(None, facts)), rows, joins_columns=len(texts) > 1)


def fitted(table: Table, cells: list[Any], text: int) -> list[Any] | None:
    """One cell for each column, or None if that cannot be done without guessing."""
    width = len(table.columns)
    if len(cells) <= width:
        return cells + [None] * (width - len(cells))
    while len(cells) > width and not cell_text(cells[-1]).strip():
        cells = cells[:-1]
    if len(cells) > width and width == 2 and table.delimiter:
        # Beside one other column, the extra delimiters can only be the text's own.
        join = table.delimiter.join
        return [join(cells[:-1]), cells[-1]] if text == 0 else [cells[0], join(cells[1:])]
    return cells if len(cells) == width else None
