"""Find the answers that an API gives whatever the source: refusals, in any words or language."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from raytst.stages.base import Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import read_all, write_shard
from raytst.storage import Location, digest
from raytst.synthetic.faults import content_words
from raytst.synthetic.generate import CANDIDATES, Generate

_LEAST_SOURCES = 3


@dataclass(frozen=True)
class MarkStockAnswers(DriverStage):
    """Like sources may share a rewrite, so only an answer of mostly new words is counted."""

    candidates: Generate

    @property
    def key(self) -> str:
        return f"stock-{digest(self.candidates.key)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.candidates]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        rows = read_all(store.files(self.candidates)).to_pylist()
        source, answer = ("rewrite", "text") if self.candidates.backwards else ("text", "rewrite")
        foreign = [
            row
            for row in rows
            if not row["fault"]
            and 2 * len((own := content_words(row[answer])) - content_words(row[source])) > len(own)
        ]
        counts = Counter(row[answer] for row in foreign)
        for row in foreign:
            if counts[row[answer]] >= _LEAST_SOURCES:
                row["fault"] = "the same answer to other sources"
        write_shard(pa.Table.from_pylist(rows, CANDIDATES), folder / "candidates.parquet")
        return {}
