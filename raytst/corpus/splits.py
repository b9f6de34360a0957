"""Make the splits that a corpus lacks: stratified, repeatable, and with no text in two."""

import hashlib
import itertools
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


def smallest_keys(table: pa.Table) -> dict[str, np.ndarray]:
    """By style, the keys of the texts that `hold_out` may choose."""
    table = _unsplit(table)
    return {
        style: _smallest(table["key"].filter(pc.equal(table["style"], style)))
        for style in pc.unique(table["style"]).to_pylist()
    }


def _smallest(keys: pa.ChunkedArray | np.ndarray) -> np.ndarray:
    return np.sort(pc.unique(keys).to_numpy())[: round(MOST / SHARE)]


def hold_out(candidates: Iterable[dict[str, np.ndarray]], splits: list[str]) -> dict[int, str]:
    """The split of each held-out text, by its key. Each style gives its smallest keys."""
    smallest: dict[str, np.ndarray] = {}
    for of_table in candidates:
        for style, keys in of_table.items():
            smallest[style] = _smallest(np.concatenate([smallest.get(style, keys), keys]))

    held: dict[int, str] = {}
    for keys in sorted(each.tolist() for each in smallest.values()):  # not by name: it may change
        size = max(1, round(SHARE * len(keys))) if len(keys) > len(splits) else 0
        for index, split in enumerate(splits):
            for key in keys[index * size : (index + 1) * size]:
                held.setdefault(key, split)
    return held


def linked_keys(table: pa.Table) -> list[tuple[int, int]]:
    """For `hold_out_pairs`, the keys of both sides of each pair."""
    rows = _unsplit(table).select(["key", "text", "rewrite"]).to_pylist()
    return [(row["key"], text_key(row["rewrite"] or row["text"])) for row in rows]


def hold_out_pairs(
    links: Iterable[list[tuple[int, int]]], splits: list[str], most: int = MOST
) -> dict[int, str]:
    """As `hold_out`, but texts that any chain of pairs links go to one split together."""
    parents: dict[int, int] = {}

    def root(key: int) -> int:
        while parents.setdefault(key, key) != key:
            parents[key] = key = parents[parents[key]]
        return key

    for link in itertools.chain.from_iterable(links):
        low, high = sorted(map(root, link))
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


def splits_in(table: pa.Table) -> set[str]:
    return set(pc.unique(table["split"]).to_pylist())


def missing_splits(found: Iterable[set[str]]) -> list[str]:
    given = set[str]().union(*found)
    return [split for split in HELD_OUT if split not in given]
