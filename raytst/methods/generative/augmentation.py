"""Augment a small table with sources in which some of their rewrite's replacements are made.

From few pairs a generator learns that words are replaced before it learns by what, and then
replaces words that it should have copied. These pairs have the same rewrites, and more to copy.
"""

import math
import random
from difflib import SequenceMatcher

import pyarrow as pa

_MADE = 0.7  # the share of replacements


def augmented(pairs: pa.Table, epochs: float, share: float) -> pa.Table:
    """The rows of all epochs. The last `share` of them have partly rewritten sources."""
    count, rows, draw = math.ceil(epochs * len(pairs)), pairs.to_pylist(), random.Random(0)
    draw.shuffle(rows)
    rows = [rows[place % len(rows)] for place in range(count)]
    plain = max(len(pairs), round((1 - share) * count))
    others = [r | {"text": partly_rewritten(r["text"], r["rewrite"], draw)} for r in rows[plain:]]
    return pa.Table.from_pylist(rows[:plain] + others, pairs.schema)


def partly_rewritten(source: str, rewrite: str, draw: random.Random) -> str:
    """Insertions, deletions and the opening are always left for the generator to learn."""
    old, new, words = source.split(), rewrite.split(), []
    for kind, start, end, *span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        is_made = kind == "replace" and start and draw.random() < _MADE
        words += new[slice(*span)] if is_made else old[start:end]
    return " ".join(words)
