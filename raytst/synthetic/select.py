"""The fourth stage: from judged candidates to the pairs that a student learns."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raytst.console import note
from raytst.errors import UserError, quoted
from raytst.stages.base import Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import read_all, write_shard
from raytst.storage import Location, digest
from raytst.synthetic.generate import reversed_pair
from raytst.tables.writing import text_sink, write_delimited

_TEXTS = ("text", "context", "from", "to", "rewrite", "rejected")
PAIRS = pa.schema(
    {
        "row": pa.int64(),
        "split": pa.int8(),
        "style": pa.int8(),
        **dict.fromkeys(_TEXTS, pa.string()),
    }
)
_REJECTED_BY = 0.5  # how much less likely to be usable than the chosen rewrite a rejected one is

Record = dict[str, Any]


@dataclass(frozen=True)
class Select(DriverStage):
    """Each source's best candidate, with a clearly worse one as `rejected` where there is one.

    Its facts count the sources that were `tried`, and those `dropped` for each reason.
    """

    candidates: Stage
    min_quality: float | None  # None keeps only the reversed pairs
    back_translated: float = 0.0  # the share, best by style and meaning, that is also reversed
    targets: Sequence[str] = ()  # by default, those that the run is to learn

    @property
    def key(self) -> str:
        inputs = (self.min_quality, self.back_translated, self.targets)
        return f"select-{digest(self.candidates.key, *inputs)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.candidates]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        tables = cluster.read(store.files(self.candidates)).map(_best_of_each).tables()
        best = [candidate for table in tables for candidate in table.to_pylist()]
        reasons = [self._shortfall(candidate) for candidate in best]
        pairs = [c for c, reason in zip(best, reasons, strict=True) if not reason]
        pairs = (pairs if self.min_quality is not None else []) + self._backwards(best)
        wanted = self.targets or store.targets or store.styles
        pairs = [pair | {"row": row} for row, pair in enumerate(pairs) if pair["to"] in wanted]
        write_shard(pa.Table.from_pylist(pairs, PAIRS), folder / "pairs.parquet")
        dropped = dict(Counter(filter(None, reasons)).most_common())
        return {"tried": len(best), "kept": len(pairs), "dropped": dropped}

    def _shortfall(self, candidate: Record) -> str:
        if candidate["fault"] or not self.min_quality:
            return str(candidate["fault"])
        if (usable := candidate["quality_usable"]) is None:
            return "too long to judge, or not English"
        return f"quality under {self.min_quality:g}" if usable < self.min_quality else ""

    def _backwards(self, best: list[Record]) -> list[Record]:
        """Back-translation. Such a pair ends in a real sentence, so its language need not pass."""
        sound = [candidate for candidate in best if not candidate["fault"]]
        sound.sort(key=lambda c: -(c["quality_style"] or 0) * (c["quality_meaning"] or 0))
        pairs: list[Record] = []
        for style in sorted({candidate["from"] for candidate in sound}):
            own = [reversed_pair(c) | {"rejected": ""} for c in sound if c["from"] == style]
            pairs += own[: math.ceil(self.back_translated * len(own))]
        return pairs


class SelectForTraining(Select):
    """It also tells the user what the student will learn, and leaves that in the run as a table."""

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        facts, file = super().build(store, folder, cluster), store.folder.parent / "pairs.csv"
        for reason, count in facts["dropped"].items():
            note(f"Dropped {count:,} of the teacher's {facts['tried']:,} rewrites: {reason}")
        pairs = read_all(folder)
        if absent := {*(store.targets or store.styles)} - {*pairs["to"].to_pylist()}:
            raise UserError(
                f"the teacher made no pair into {quoted(sorted(absent))}. Add training rows, or "
                "start a new run with a higher teacher_budget or teacher_rows, or another teacher."
            )
        with file.staged() as draft, text_sink(draft, packed=False) as sink:
            write_delimited(sink, table_of(pairs))
        note(f"Learning from {len(pairs):,} pairs, which are in {file}")
        return facts


def table_of(pairs: pa.Table) -> list[list[str]]:
    """As users read and train on them, under a header."""
    columns = ["text", "rewrite", "to", "from", *["rejected"] * any(pairs["rejected"].to_pylist())]
    rows = ([*pair.values()] for pair in pairs.select(columns).to_pylist())
    return [["source", *columns[1:]], *rows]


def _best_of_each(candidates: pa.Table) -> pa.Table:
    """Among candidates of equal quality, or of none, the teacher's own order decides."""
    found = []
    for _, group in itertools.groupby(candidates.to_pylist(), lambda candidate: candidate["row"]):
        own = list(group)
        best = max(own, key=lambda c: (not c["fault"], c["quality_usable"] or 0))
        bar = (best["quality_usable"] or 0) - _REJECTED_BY
        judged = (c for c in own if c["text"] == best["text"] and c["quality_usable"] is not None)
        worse = (c for c in judged if c["quality_usable"] < bar)
        found.append(best | {"rejected": next((c["rewrite"] for c in worse), "")})
    return pa.Table.from_pylist(found, candidates.schema.append(pa.field("rejected", pa.string())))
