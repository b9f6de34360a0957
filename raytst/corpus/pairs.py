"""A table of pairs, in either of its shapes. Each pair gives two rows, one for each side."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from raytst.corpus.columns import SPLIT_NAMES, Columns, label_of
from raytst.corpus.sources import Options, Row, Source, describe, text_cells
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.table import Table
from raytst.tables.writing import inert
from raytst.text.tokens import tokenize

MOST_TOKENS = 256  # on one side of a pair
UNNAMED = "source"  # the style of sources, where the table does not tell it
ENGLISH = Path(__file__).parents[1] / "english" / "corpus"
_SHAPE = ("source", "rewrite", "to")
_YES = frozenset({"yes", "y", "x", "1", "true", "ok", "approved", "✓", "✔"})
_NO = frozenset({"no", "n", "0", "false", "rejected"})

Pair = tuple[Row, Row]
Reader = Callable[[int, list[str]], Pair | str]  # from a line's cells, or why it is skipped


def holds_pairs(table: Table, options: Options) -> bool:
    if options.text_column or options.style_column:
        return False
    return bool(options.pairs) or {*_SHAPE} <= {name.strip().lower() for name in table.columns}


def english_source(options: Options) -> Source:
    """The package's own pairs. Its files are tab-separated, and their quotes are literal."""
    columns = [*_SHAPE, "domain"]

    def rows() -> Iterator[tuple[int, list[Any]]]:
        for file in sorted(ENGLISH.glob("*.tsv")):
            lines = file.read_text("utf-8").removesuffix("\n").split("\n")
            yield from enumerate((line.split("\t") for line in lines[1:]), 2)

    table = Table(Location.of(ENGLISH), "model-written", columns, rows)
    return pair_source(table, options, "", keep_equal=True)


def pair_source(table: Table, options: Options, split: str, keep_equal: bool = False) -> Source:
    if options.styles:
        raise UserError(f"{table.file}: holds pairs, which take no --style. Choose with --to.")
    columns = Columns(table)
    used = [columns.named(name) for name in options.pairs or _SHAPE]
    if len({*used}) < len(used):
        raise UserError(f"{table.file}: --pairs names one column twice. Name two.")
    read = _by_style(table, used) if options.pairs else _by_target(table, columns, used)
    context = columns.named(options.context_column) if options.context_column else None
    header = [name.strip().lower() for name in table.columns]
    rejected = header.index("rejected") if "rejected" in header else None
    rejected = None if rejected in used else rejected
    approved = header.index("approved") if "approved" in header and not options.pairs else None

    def rows() -> Iterator[Row | str]:
        yield from ["title above the header"] * table.title_rows
        for line, raw in table.rows():
            cells = cells_of(table, line, raw)
            if isinstance(cells, str):
                yield cells
                continue
            stated = (
                "" if columns.split is None else SPLIT_NAMES.get(label_of(cells[columns.split]))
            )
            place, beside = split or stated or "", "" if context is None else cells[context]
            keep = keep_equal or (approved is not None and label_of(cells[approved]) in _YES)
            if isinstance(pair := read(line, cells), str):
                yield pair
            elif fault := _fault(pair[0].text, pair[1].text, keep or place in ("dev", "test")):
                yield fault
            else:
                worse = "" if rejected is None else cells[rejected]
                yield pair[0]._replace(split=place, context=beside, rejected=worse)
                yield pair[1]._replace(split=place, context=beside)

    names = [table.columns[column] for column in used]
    facts = [f"pairs in {names[0]!r} and {names[1]!r}"]
    facts += [] if context is None else [f"context in {table.columns[context]!r}"]
    return Source(table.file, describe(table, facts), rows, used=frozenset(names), paired=True)


def cells_of(table: Table, line: int, raw: list[Any]) -> list[str] | str:
    """Either side may hold a stray delimiter, so extra cells cannot be put back."""
    width = len(table.columns)
    cells = text_cells(table, line, raw + [None] * (width - len(raw)))
    if table.kind == "delimited":  # raytst's own tables guard a formula with an apostrophe
        cells = [cell[1:] if inert(cell[1:]) == cell != "" else cell for cell in cells]
    if any(cells[width:]):
        return "more cells than columns"
    if not any(cells):
        return "empty row"
    return "repeated header" if cells[:width] == table.columns else cells


def _fault(source: str, rewrite: str, keep_equal: bool) -> str | None:
    """A given dev or test split keeps its equal pairs, so that scores compare with others'."""
    if not (source and rewrite):
        return "an empty side"
    if source.split() == rewrite.split() and not keep_equal:
        return "equal sides"
    if any(len(side) > MOST_TOKENS < len(tokenize(side)) for side in (source, rewrite)):
        return f"a side of over {MOST_TOKENS} tokens"
    return None


def _by_style(table: Table, used: list[int]) -> Reader:
    """One column for each style, so each side is a rewrite of the other."""
    first, second = (label_of(table.columns[column]) for column in used)

    def read(line: int, cells: list[str]) -> Pair:
        a, b = (cells[column] for column in used)
        return Row(a, first, rewrite=b, to=second), Row(b, second, rewrite=a, to=first)

    return read


def _by_target(table: Table, columns: Columns, used: list[int]) -> Reader:
    """`source`, `rewrite` and `to`, and perhaps `from`, `approved` and `correction`."""
    names = [name.strip().lower() for name in table.columns]
    optional = {n: columns.named(n) for n in ("from", "approved", "correction") if n in names}
    opposites = _opposites(table, used[0], used[2])

    def read(line: int, cells: list[str]) -> Pair | str:
        source, rewrite, to = (cells[column] for column in used)
        given = {name: cells[column] for name, column in optional.items()}
        if given.get("correction"):
            rewrite = given["correction"]
        elif "approved" in given:
            verdict = approval(given["approved"], f"{table.file}, line {line}")
            if not verdict:
                return "not reviewed" if verdict is None else "not approved, and not corrected"
        if not (target := label_of(to)):
            return "no style"
        style = label_of(given.get("from")) or opposites.get(target, UNNAMED)
        if style == target:
            raise UserError(
                f"{table.file}, line {line}: rewrites {style!r} into itself. Name the source's "
                "style in a column `from`."
            )
        return Row(source, style, rewrite=rewrite, to=target), Row(rewrite, target, rewrite=source)

    return read


def _opposites(table: Table, source: int, to: int) -> dict[str, str]:
    """Two targets are each other's source style, unless they share sources."""
    sources: dict[str, set[int]] = {}
    for _, cells in table.rows():
        if len(cells) > max(source, to) and cells != table.columns and label_of(cells[to]):
            sources.setdefault(label_of(cells[to]), set()).add(hash(str(cells[source])))
    if len(sources) != 2:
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
