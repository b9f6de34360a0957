"""Make the splits that a corpus lacks: stratified, repeatable, and with no text in two."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from raytst.corpus.sources import Row

SHARE = 0.1  # of each style, for each missing split
MOST = 1000  # texts of each style in each missing split
_LARGEST_GROUP = 20  # texts; stock answers such as "Yes." can link half a corpus


def text_key(text: str) -> int:
    """A seeded hash that ignores case and spacing."""
    plain = "".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8, key=b"raytst").digest(), "big")


def hold_out(rows: Iterable[tuple[Row, int]]) -> dict[int, str]:
    """The split of each held-out text, by its key. Each style gives its smallest keys."""
    heaps: dict[str, list[int]] = defaultdict(list)
    members: dict[str, set[int]] = defaultdict(set)
    splits = ["dev", "test"]  # that are missing
    for row, key in rows:
        if row.split in ("dev", "test"):
            splits = [split for split in splits if split != row.split]
            continue
        heap = heaps[row.style]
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


def hold_out_pairs(rows: Iterable[tuple[Row, int]]) -> dict[int, str]:
    """As `hold_out`, but texts that any chain of pairs links go to one split together."""
    parents: dict[int, int] = {}
    splits = ["dev", "test"]

    def root(key: int) -> int:
        while parents.setdefault(key, key) != key:
            parents[key] = key = parents[parents[key]]
        return key

    for row, key in rows:
        if row.split in ("dev", "test"):
            splits = [split for split in splits if split != row.split]
        else:
            low, high = sorted(map(root, (key, text_key(row.rewrite or row.text))))
            parents[high] = low
    sizes = Counter(map(root, parents))
    # A group is named by its least key, so it is hashed again, or large groups would come first.
    groups = sorted(
        (group for group, size in sizes.items() if size <= _LARGEST_GROUP),
        key=lambda group: text_key(str(group)),
    )
    size = min(MOST, max(1, round(SHARE * len(groups)))) if len(groups) > len(splits) else 0
    held = {g: split for i, split in enumerate(splits) for g in groups[i * size : (i + 1) * size]}
    return {key: held[root(key)] for key in parents if root(key) in held}
