"""Tables as Parquet shards. Ray Data's tasks import this, so it imports no torch."""

import math
from collections.abc import Iterable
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
    count = write_shards(corpus.tables(), corpus.styles, corpus.paired, folder)
    return {
        "styles": corpus.styles,
        "rows": count,
        "targets": None if all_targets else corpus.targets,
        "unnamed_sources": corpus.unnamed_sources,
    }


def write_shards(
    tables: Iterable[pa.Table], styles: list[str], paired: bool, folder: Location
) -> int:
    count = 0
    for shard in recut(tables, SHARD_ROWS):
        columns = {
            "row": np.arange(count, count + len(shard)),
            "text": shard["text"],
            "context": shard["context"],
            "style": pc.index_in(shard["style"], pa.array(styles)).cast(pa.int8()),
            "split": pc.index_in(shard["split"], pa.array(SPLITS)).cast(pa.int8()),
        }
        if paired:
            columns |= {name: shard[name] for name in ("rewrite", "to", "rejected")}
        write_shard(pa.table(columns), folder / f"{count:012}.parquet")
        count += len(shard)
    return count


def as_lists(flat: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(
        np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), flat
    )
