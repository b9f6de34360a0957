"""A table of pairs, in either of its shapes. Each pair gives two rows, one for each side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raytst import english as packaged
from raytst.corpus.columns import Columns, label_of
from raytst.corpus.sources import (
    CorpusFile,
    Options,
    Row,
    data_cells,
    describe,
    split_and_context,
    text_of,
)
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.table import NumberedRows, Table, cell_text
from raytst.text.tokens import tokenize

MOST_TOKENS = 256  # on one side of a pair
UNNAMED = "source"  # the style of sources, where the table does not tell it
_SHAPE = ("source", "rewrite", "to")
_OPTIONAL = ("from", "approved", "correction", "rejected")
_YES = {"yes", "y", "x", "1", "true", "ok", "approved", "✓", "✔"}
_NO = {"no", "n", "0", "false", "rejected"}


def holds_pairs(table: Table, options: Options) -> bool:
    if options.text_column or options.style_column:
        return False
    return bool(options.pairs) or {"rewrite", "to"} <= {*Columns(table).names}


def english(options: Options) -> CorpusFile:
    """The package's own pairs."""

    def rows() -> NumberedRows:
        return enumerate(([*pair.values()] for pair in packaged.pairs()), 2)

    table = Table(Location.of(packaged.CORPUS), "model-written", [*_SHAPE, "domain"], rows)
    return from_pairs(table, options, "", keep_equal=True)


def from_pairs(table: Table, options: Options, split: str, keep_equal: bool = False) -> CorpusFile:
    """The table has a column for each style, or the columns `source`, `rewrite` and `to`."""
    columns = Columns(table)
    used = [columns.named(name) for name in options.pair_columns or _SHAPE]
    if len({*used}) < len(used):
        raise UserError(f"{table.file}: --pairs names one column twice. Name two.")
    if options.styles and not options.pairs:
        raise UserError(f"{table.file}: names its styles in the column `to`. Leave out --style.")
    styles = _styles_of_columns(columns, used, options) if options.pairs else []
    optional = [name for name in (["rejected"] if styles else _OPTIONAL) if name in columns.names]
    places = {name: columns.named(name) for name in optional if columns.named(name) not in used}
    places |= zip(_SHAPE, used, strict=False)
    placed = split_and_context(columns, options, split)

    def pair(line: int, cells: list[Any]) -> list[Row | str]:
        given = defaultdict(str, {n: text_of(table, line, cells, c) for n, c in places.items()})
        place, (its_split, context) = f"{table.file}, line {line}", placed(line, cells)
        source, rewrite = given["source"], given["correction"] or given["rewrite"]
        verdict = (
            given["correction"] or "approved" not in places or approval(given["approved"], place)
        )
        if not verdict:
            return ["not reviewed" if verdict is None else "not approved, and not corrected"]
        style, to = styles or (label_of(given["from"]) or UNNAMED, label_of(given["to"]))
        if not to:
            return ["no style"]
        if style == to:
            raise UserError(
                f"{place}: rewrites {to!r} into itself. Name the source's style in `from`."
            )
        if not (source and rewrite):
            return ["an empty side"]
        # A given dev or test split keeps its equal pairs, so that scores compare with others'.
        keep = keep_equal or its_split in ("dev", "test") or label_of(given["approved"]) in _YES
        if source.split() == rewrite.split() and not keep:
            return ["equal sides"]
        if any(len(side) > MOST_TOKENS < len(tokenize(side)) for side in (source, rewrite)):
            return [f"a side of over {MOST_TOKENS} tokens"]
        return [
            Row(source, style, its_split, context, rewrite, to, given["rejected"]),
            Row(rewrite, to, its_split, context, source, style if styles else ""),
        ]

    def rows(read: Callable[[], NumberedRows]) -> Iterator[Row | str]:
        yield from ["title above the header"] * table.title_rows
        for line, raw in read():
            cells = data_cells(table, raw)
            yield from [cells] if isinstance(cells, str) else pair(line, cells)

    facts = [f"pairs in {table.columns[used[0]]!r} and {table.columns[used[1]]!r}"]
    parts = [partial(rows, part) for part in table.parts or [table.rows]]
    return CorpusFile(table.file, describe(table, options, facts), parts, paired=True)


def _styles_of_columns(columns: Columns, used: list[int], options: Options) -> list[str]:
    """Each is named after its header, unless --pairs or --style gives it a name."""
    table = columns.table
    styles = {column: label_of(table.columns[column]) for column in used}
    renames = [side.split("=", 1) for side in options.pairs if "=" in side.rstrip("=")]
    for style, header in renames + [[s, h] for s in options.styles for h in options.styles[s]]:
        if (column := columns.named(header.strip())) not in used:
            raise UserError(f"{table.file}: --style names {header!r}, which is not in --pairs.")
        styles[column] = label_of(style)
    if len({*styles.values()}) < 2:
        raise UserError(f"{table.file}: both columns of --pairs have one style. Name two.")
    for name in {"instruction", "system"} & {*columns.names} - {options.context_column}:
        column = columns.named(name)
        asked = {cell_text(cell) for row in table.sample for cell in row[column : column + 1]}
        if len(asked - {""}) > 1 and column not in used:
            raise UserError(
                f"{table.file}: the column {name!r} asks for different rewrites, which would be "
                "learnt as one. Save the table with the columns source, rewrite and to, or remove "
                "that column."
            )
    return list(styles.values())


def unnamed_keys(table: pa.Table) -> list[dict[str, Any]]:
    """For `opposite_styles`, the target and the key of each source whose style is not stated."""
    return list(table.filter(pc.field("style") == UNNAMED).select(["to", "key"]).to_pylist())


def opposite_styles(unnamed: Iterable[list[dict[str, Any]]]) -> dict[str, str]:
    """Two targets are each other's source style, unless they share sources.

    Nor are two of `english`'s styles that are no opposites, such as polite and concise.
    """
    sources: dict[str, set[int]] = defaultdict(set)
    for rows in unnamed:
        for row in rows:
            sources[row["to"]].add(row["key"])
    opposites = ({"positive", "negative"}, {"formal", "casual"})
    if len(sources) != 2 or ({*sources} <= {*packaged.STYLES} and {*sources} not in opposites):
        return {}
    (first, ours), (second, theirs) = sources.items()
    shared = len(ours & theirs) > min(len(ours), len(theirs)) / 10
    return {} if shared else {first: second, second: first}


def approval(cell: str, place: str) -> bool | None:
    """A reviewer's yes or no, or None for a row that was not reviewed."""
    if not (answer := label_of(cell)):
        return None
    if answer not in _YES | _NO:
        raise UserError(f"{place}: approved is {cell!r}. Write yes or no, or leave it empty.")
    return answer in _YES
