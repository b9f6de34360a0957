"""Tables as Parquet shards. Ray Data's tasks import this, so it imports no torch."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raytst.corpus.corpus import SPLITS, Corpus
from raytst.storage import Location
from raytst.tables.arrow import recut

SHARD_ROWS = 20_000
MOST_ROWS = 500_000  # that a process holds; of more, it takes a sample or reads a stream


def write_shard(table: pa.Table, file: Location) -> None:
    with file.staged() as draft:
        pq.write_table(table, draft)


def read_shard(file: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(use_threads=False)


def read_numbered(numbers: pa.Table, files: list[Location]) -> pa.Table:
    return pa.concat_tables(read_shard(files[number]) for number in numbers["id"].to_pylist())


def shards_of(folder: Location) -> list[Location]:
    """Without the drafts that a killed writer leaves."""
    return [f for f in folder.children() if f.name.endswith(".parquet") and f.name[0] != "."]


def only(table: pa.Table, split: str) -> pa.Table:
    return table.filter(pc.field("split") == SPLITS.index(split))


def count_rows(file: Location) -> int:
    with file.open() as raw:
        return int(pq.read_metadata(raw).num_rows)


def holds_pairs(folder: Location) -> bool:
    with shards_of(folder)[0].open() as raw:
        return "to" in pq.read_schema(raw).names


def read_all(folder: Location) -> pa.Table:
    return pa.concat_tables(map(read_shard, shards_of(folder)))


def read_split(folder: Location, split: str) -> pa.Table:
    """One split of a folder of shards, in the corpus's order whatever Ray made of it."""
    return _in_order(only(read_shard(file), split) for file in shards_of(folder))


def read_sample(folder: Location) -> pa.Table:
    """The training rows, or of too many, every so-manyth of each style."""
    files = shards_of(folder)
    every = max(1, math.ceil(sum(map(count_rows, files)) / MOST_ROWS))
    return _in_order(_thinned(only(read_shard(file), "train"), every) for file in files)


def _thinned(table: pa.Table, every: int) -> pa.Table:
    styles = table["style"].to_numpy()
    chosen = np.zeros(len(table), bool)
    for style in np.unique(styles):
        chosen[np.flatnonzero(styles == style)[::every]] = True
    return table.filter(chosen)


def _in_order(tables: Iterable[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.sort_by(
        [(key, "ascending") for key in ("row", "piece") if key in table.schema.names]
    )


def write_rows(corpus: Corpus, folder: Location, all_targets: bool = False) -> dict[str, Any]:
    """The shards are the same however the corpus's rows are cut into tables.

    Each table writes the shards that lie wholly inside it, and the rest are joined from their ends.
    """
    styles, paired = corpus.styles, corpus.paired
    starts, count = corpus.map_reduce(_place_and_size, _starts)

    def write(tables: Iterable[pa.Table]) -> None:
        for shard in recut(tables, SHARD_ROWS):
            write_shard(shard, folder / f"{shard['row'][0].as_py():012}.parquet")

    def write_inner(table: pa.Table) -> pa.Table:
        start = starts[table["place"][0].as_py()] if table else 0
        rows = np.arange(start, end := start + len(table))
        columns = {
            "row": rows,
            "text": table["text"],
            "context": table["context"],
            "style": pc.index_in(table["style"], pa.array(styles)).cast(pa.int8()),
            "split": pc.index_in(table["split"], pa.array(SPLITS)).cast(pa.int8()),
        }
        if paired:
            columns |= {name: table[name] for name in ("rewrite", "to", "rejected")}
        firsts = rows - rows % SHARD_ROWS  # of each row's shard
        is_inner, table = (start <= firsts) & (firsts + SHARD_ROWS <= end), pa.table(columns)
        write([table.filter(is_inner)])
        return table.filter(~is_inner)

    corpus.map_reduce(write_inner, write)
    return {
        "styles": styles,
        "rows": count,
        "targets": None if all_targets else corpus.targets,
        "unnamed_sources": corpus.unnamed_sources,
    }


def _place_and_size(table: pa.Table) -> tuple[int, int]:
    return table["place"][0].as_py() if table else -1, len(table)


def _starts(tables: Iterator[tuple[int, int]]) -> tuple[dict[int, int], int]:
    """The number of each table's first row, by that row's place, and the number of all rows."""
    starts, count = {}, 0
    for place, size in tables:
        starts[place], count = count, count + size
    return starts, count


def as_lists(flat: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(
        np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), flat
    )
