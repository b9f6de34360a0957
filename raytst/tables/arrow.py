"""Work on whole columns of Arrow tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def tally(column: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()})


def looked_up(column: pa.ChunkedArray, texts: Mapping[Any, str]) -> pa.ChunkedArray:
    """Null for a value that is no key."""
    places = pc.index_in(column, pa.array(texts.keys(), column.type))
    return pc.take(pa.array(texts.values(), pa.string()), places)


def with_column(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def recut(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Into tables of so many rows, and one of the rest."""
    held = None
    for table in tables:
        held = pa.concat_tables([held, table]) if held else table
        while len(held) >= rows:
            yield held[:rows]
            held = held[rows:]
    if held:
        yield held
