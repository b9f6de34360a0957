"""Make the splits that a corpus lacks: stratified, repeatable, and with no text in two."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HELD_OUT = ("dev", "test")
SHARE = 0.1  # of each style, for each missing split
MOST = 1000  # texts of each style in each missing split
_LARGEST_GROUP = 20  # texts; stock answers such as "Yes." can link half a corpus


def text_key(text: str) -> int:
    """A seeded hash that ignores case and spacing."""
    plain = "".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"raytst").digest(), "big")


def hold_out(tables: Iterable[pa.Table], splits: list[str]) -> dict[int, str]:
    """The split of each held-out text, by its key. Each style gives its smallest keys."""
    smallest: dict[str, np.ndarray] = {}
    for table in map(_unsplit, tables):
        for style in pc.unique(table["style"]).to_pylist():
            keys = table["key"].filter(pc.equal(table["style"], style)).to_numpy()
            smallest[style] = np.union1d(smallest.get(style, keys), keys)[: round(MOST / SHARE)]

    held: dict[int, str] = {}
    for keys in sorted(each.tolist() for each in smallest.values()):  # not by name: it may change
        size = max(1, round(SHARE * len(keys))) if len(keys) > len(splits) else 0
        for index, split in enumerate(splits):
            for key in keys[index * size : (index + 1) * size]:
                held.setdefault(key, split)
    return held


def hold_out_pairs(
    tables: Iterable[pa.Table], splits: list[str], most: int = MOST
) -> dict[int, str]:
    """As `hold_out`, but texts that any chain of pairs links go to one split together."""
    parents: dict[int, int] = {}

    def root(key: int) -> int:
        while parents.setdefault(key, key) != key:
            parents[key] = key = parents[parents[key]]
        return key

    for table in map(_unsplit, tables):
        for row in table.select(["key", "text", "rewrite"]).to_pylist():
            low, high = sorted(map(root, (row["key"], text_key(row["rewrite"] or row["text"]))))
            parents[high] = low
    sizes = Counter(map(root, parents))
    # A group is named by its least key, so it is hashed again, or large groups would come first.
    groups = sorted(
        (group for group, size in sizes.items() if size <= _LARGEST_GROUP),
        key=lambda group: text_key(str(group)),
    )
    size = min(most, max(1, round(SHARE * len(groups)))) if len(groups) > len(splits) else 0
    held = {g: split for i, split in enumerate(splits) for g in groups[i * size : (i + 1) * size]}
    return {key: held[root(key)] for key in parents if root(key) in held}


def _unsplit(table: pa.Table) -> pa.Table:
    return table.filter(~pc.field("split").isin(HELD_OUT))


def missing_splits(tables: Iterable[pa.Table]) -> list[str]:
    given = {split for table in tables for split in pc.unique(table["split"]).to_pylist()}
    return [split for split in HELD_OUT if split not in given]
