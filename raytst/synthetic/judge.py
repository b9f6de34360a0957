"""The third stage: a judge gives each candidate its quality, on a pool of actors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from raytst.quality.base import QUESTIONS, Case
from raytst.quality.judge import open_judge
from raytst.quality.texts import assess
from raytst.stages.base import Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import read_all, write_shard
from raytst.storage import Location, digest


@dataclass(frozen=True)
class JudgeCandidates(DriverStage):
    """Adds a column for each figure of a `Quality`, such as `quality_usable`. No row is dropped."""

    candidates: Stage
    judge: Stage | None  # whose files are a judge's folder; without one, the figures are null

    @property
    def key(self) -> str:
        return f"judged-{digest(self.candidates.key, self.judge and self.judge.key)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.candidates, *filter(None, [self.judge])]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        table = read_all(store.files(self.candidates))
        if self.judge:
            parts = cluster.run_actors("judging", table, _Actor, store.files(self.judge))
            table = pa.concat_tables(parts)
        else:
            table = _with_figures(table, [None] * len(table))
        write_shard(table, folder / "candidates.parquet")
        return {}


class _Actor:
    def __init__(self, judge: Location, device: Callable[[], str]) -> None:
        self.judge = open_judge(judge, device())

    def __call__(self, table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        cases = [Case(row["text"], row["rewrite"], row["to"]) for row in rows if not row["fault"]]
        found = iter(assess(self.judge, cases))
        return _with_figures(table, [None if row["fault"] else next(found) for row in rows])


def _with_figures(table: pa.Table, qualities: Sequence[object]) -> pa.Table:
    for name in ("usable", *QUESTIONS):
        column = pa.array([getattr(quality, name, None) for quality in qualities], pa.float64())
        table = table.append_column(f"quality_{name}", column)
    return table
