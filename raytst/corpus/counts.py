"""Count a corpus's rows. Each table is counted by itself, on any machine, and then added up."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raytst.corpus.parsing import cells_in
from raytst.corpus.splits import HELD_OUT
from raytst.tables.arrow import tally


def count_labels(table: pa.Table) -> Counter[tuple[str, str]]:
    """The rows by label, and by the reason why they are skipped, which is empty for the rest."""
    return _count_by(table, "style", "skipped")


def added(counts: Iterable[Counter[tuple[str, str]]]) -> Counter[tuple[str, str]]:
    total = Counter[tuple[str, str]]()
    for each in counts:
        total.update(each)
    return total


class TableCounts(NamedTuple):
    styles: Counter[tuple[str, str]]  # by style and split
    pairs: Counter[tuple[str, str]]  # by target and split
    keys: dict[str, bytes]  # by split, eight for each row
    content: bytes  # what the fingerprint is a hash of


class Totals(NamedTuple):
    styles: Counter[tuple[str, str]]
    pairs: Counter[tuple[str, str]]
    duplicates: int
    overlap: dict[str, int]
    fingerprint: str


def count_rows(table: pa.Table) -> TableCounts:
    keys = {
        split: table["whole_key"].filter(pc.equal(table["split"], split)).to_numpy().tobytes()
        for split in tally(table["split"])
    }
    # The fields that a corpus does not use are left out, so its fingerprint is stable.
    rows = (c if c[6] else c[:6] if c[4] else c[:4] for c in cells_in(table))
    return TableCounts(
        _count_by(table, "style", "split"),
        _count_by(table.filter(pc.field("to") != ""), "to", "split"),
        keys,
        "".join(map(repr, rows)).encode(),
    )


def totals(tables: Iterable[TableCounts]) -> Totals:
    """The tables must come in the corpus's order, since the fingerprint is one hash of them all."""
    styles, pairs = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    keys, content = defaultdict[str, bytearray](bytearray), hashlib.sha256()
    for table in tables:
        styles.update(table.styles)
        pairs.update(table.pairs)
        content.update(table.content)
        for split, own in table.keys.items():
            keys[split] += own
    train, *held_out = (np.frombuffer(keys[split], np.uint64) for split in ("train", *HELD_OUT))
    train.sort()
    overlap = {
        split: int((train.searchsorted(own) < train.searchsorted(own, "right")).sum())
        for split, own in zip(HELD_OUT, held_out, strict=True)
    }
    duplicates = int((train[1:] == train[:-1]).sum())
    return Totals(styles, pairs, duplicates, overlap, content.hexdigest()[:12])


def _count_by(table: pa.Table, first: str, second: str) -> Counter[tuple[str, str]]:
    return Counter(
        {
            (value, other): count
            for other in tally(table[second])
            for value, count in tally(table[first].filter(pc.equal(table[second], other))).items()
        }
    )
