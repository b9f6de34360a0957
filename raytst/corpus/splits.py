"""Make the splits that a corpus lacks: stratified, repeatable, and with no text in two."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable

from raytst.corpus.sources import Row

SHARE = 0.1  # of each style, for each missing split
MOST = 1000  # texts of each style in each missing split


def text_key(text: str) -> int:
    """A seeded hash that ignores case and spacing."""
    plain = "".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"raytst").digest(), "big")


def hold_out(rows: Iterable[Row]) -> dict[int, str]:
    """The split of each held-out text, by its key. Each style gives its smallest keys."""
    heaps: dict[str, list[int]] = defaultdict(list)
    members: dict[str, set[int]] = defaultdict(set)
    splits = ["dev", "test"]  # that are missing
    for row in rows:
        if row.split in ("dev", "test"):
            splits = [split for split in splits if split != row.split]
            continue
        key, heap = text_key(row.text), heaps[row.style]
        full = len(heap) == round(MOST / SHARE)
        if key not in members[row.style] and (not full or key < -heap[0]):
            members[row.style].add(key)
            heapq.heappush(heap, -key)
            if full:
                members[row.style].remove(-heapq.heappop(heap))

    held: dict[int, str] = {}
    for keys in sorted(sorted(keys) for keys in members.values()):  # not by name: names may change
        size = max(1, round(SHARE * len(keys))) if len(keys) > len(splits) else 0
        for index, split in enumerate(splits):
            for key in keys[index * size : (index + 1) * size]:
                held.setdefault(key, split)
    return held
