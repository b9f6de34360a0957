"""Rows and token ids as Parquet shards. Ray Data's tasks import this, so it imports no torch."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raytst.corpus.corpus import SPLITS
from raytst.corpus.sources import Row
from raytst.storage import Location
from raytst.text.sentences import pieces
from raytst.text.tokens import tokenize, words
from raytst.text.vocabulary import SEPARATOR, SPECIALS, UNKNOWN

SHARD_ROWS = 20_000
_SEPARATOR = " "  # stands for SEPARATOR among words, none of which holds a space
_WORDS = pa.schema(
    {
        "row": pa.int64(),
        "piece": pa.int32(),
        "split": pa.int8(),
        "style": pa.int8(),
        "offset": pa.int32(),
        "long_context": pa.bool_(),
        "words": pa.list_(pa.string()),
    }
)


def write_shard(table: pa.Table, file: Location) -> None:
    with file.staged() as draft:
        pq.write_table(table, draft)


def read_shard(file: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(use_threads=False)


def read_numbered(numbers: pa.Table, files: list[Location]) -> pa.Table:
    return pa.concat_tables(read_shard(files[number]) for number in numbers["id"].to_pylist())


def shards_of(folder: Location) -> list[Location]:
    return [file for file in folder.children() if file.name.endswith(".parquet")]


def only(table: pa.Table, split: str) -> pa.Table:
    return table.filter(pc.field("split") == SPLITS.index(split))


def read_split(folder: Location, split: str) -> pa.Table:
    """One split of a folder of shards, in the corpus's order whatever Ray made of it."""
    table = pa.concat_tables(only(read_shard(file), split) for file in shards_of(folder))
    return table.sort_by(
        [(key, "ascending") for key in ("row", "piece") if key in table.schema.names]
    )


def write_rows(rows: Iterable[Row], styles: list[str], folder: Location) -> dict[str, Any]:
    stream, count = iter(rows), 0
    while shard := list(itertools.islice(stream, SHARD_ROWS)):
        columns = {
            "row": np.arange(count, count + len(shard)),
            "text": [row.text for row in shard],
            "context": [row.context for row in shard],
            "style": np.array([styles.index(row.style) for row in shard], np.int8),
            "split": np.array([SPLITS.index(row.split) for row in shard], np.int8),
        }
        write_shard(pa.table(columns), folder / f"{count:012}.parquet")
        count += len(shard)
    return {"styles": styles, "rows": count}


def to_words(rows: pa.Table, max_tokens: int) -> pa.Table:
    """Tokenise. A row over `max_tokens` becomes several pieces, each with the row's style."""
    found = []
    for row in rows.to_pylist():
        context = words(row["context"])
        prefix = [*context[-max_tokens:], _SEPARATOR] if context else []
        parts = pieces(row["text"], tokenize(row["text"]), max_tokens, by_sentence=False)
        for index, part in enumerate(parts):
            found.append(
                row
                | {
                    "piece": index,
                    "offset": len(prefix),
                    "long_context": index == 0 and len(context) > max_tokens,
                    "words": prefix + [token.word for token in part],
                }
            )
    return pa.Table.from_pylist(found, _WORDS)


def count_words(table: pa.Table) -> pa.Table:
    """Counts over the training rows. The tallies have keys with a space, which no word has."""
    train = only(table, "train")
    counts = pc.value_counts(pc.list_flatten(train["words"]))
    tallies = {
        " sentences": len(train),
        " long_rows": pc.sum(pc.equal(train["piece"], 1)).as_py() or 0,
        " long_contexts": pc.sum(train["long_context"]).as_py() or 0,
    }
    return pa.table(
        {
            "word": [*counts.field("values").to_pylist(), *tallies],
            "count": [*counts.field("counts").to_pylist(), *tallies.values()],
        }
    )


def merge_counts(tables: Iterable[pa.Table]) -> tuple[Counter[str], dict[str, int]]:
    """The words' counts, and the tallies."""
    counts: Counter[str] = Counter()
    for table in tables:
        for word, count in zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True):
            counts[word] += count
    counts.pop(_SEPARATOR, None)
    return counts, {key[1:]: counts.pop(key) for key in list(counts) if key.startswith(" ")}


def to_ids(table: pa.Table, vocabulary: list[str]) -> pa.Table:
    lists = table["words"].combine_chunks()
    flat = lists.flatten()
    ids = pc.add(pc.index_in(flat, pa.array(vocabulary, flat.type)), SPECIALS).fill_null(UNKNOWN)
    ids = pc.if_else(pc.equal(flat, _SEPARATOR), SEPARATOR, ids).cast(pa.int32())
    column = as_lists(ids.to_numpy(), lists.value_lengths().to_numpy())
    return table.drop_columns(["words", "long_context"]).append_column("ids", column)


def as_lists(flat: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(
        np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), flat
    )
