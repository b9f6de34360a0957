"""A run's judge: a copy of the shipped one or of an earlier model's, adapted to the corpus."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from raytst import english
from raytst.corpus.pairs import UNNAMED
from raytst.quality.adaptation import adapted
from raytst.quality.judge import LearntJudge
from raytst.quality.shipped import shipped_judge
from raytst.stages.base import ROWS, Cluster, DriverStage, Facts, Stage, Store, TaskStage
from raytst.stages.shards import read_sample
from raytst.storage import Location, digest
from raytst.training.progress import ProgressFile


class _JudgeCopy(DriverStage):
    """With it, workers need neither the hub nor the driver's cache."""

    key = "judge-copy"

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        shipped_judge().copy_to(folder)
        return {}


JUDGE_COPY = _JudgeCopy()


@dataclass(frozen=True)
class AdaptedJudge(TaskStage):
    """A whole judge's folder. A style that no row has is learnt from the rewrites into it."""

    rows: Stage = ROWS

    @property
    def key(self) -> str:
        return f"judge-{digest(self.rows.key)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [JUDGE_COPY, self.rows]

    def build(self, store: Store, folder: Location, device: str) -> Facts:
        judge = LearntJudge.load(store.files(JUDGE_COPY), device)
        examples = self._examples(store)
        # An inherited judge keeps what it knows, and corrections alone cannot show a style.
        known = {*judge.profile.styles, UNNAMED}
        known.update(english.STYLES if store.facts(ROWS).get("unnamed_sources") else ())
        profile = judge.profile
        if not examples.keys() <= known:
            profile = adapted(judge, examples, ProgressFile(folder.parent))
            profile.styles.update(judge.profile.styles)
        with folder.staged() as draft:
            store.files(JUDGE_COPY).copy_to(Location.of(draft))
            profile.save(draft)
        return {}

    def _examples(self, store: Store) -> dict[str, set[str]]:
        styles, examples = store.styles, defaultdict[str, set[str]](set)
        for row in read_sample(store.files(ROWS)).to_pylist():
            if row["text"] != row.get("rewrite"):
                examples[styles[row["style"]]].add(row["text"])
        for row in read_sample(store.files(self.rows)).to_pylist() if self.rows != ROWS else ():
            for text, style in ((row["text"], row["from"]), (row["rewrite"], row["to"])):
                if style not in styles and not row["fault"]:
                    examples[style].add(text)
        return examples


ADAPTED_JUDGE = AdaptedJudge()


def inherit_judge(store: Store, judge: Location) -> None:
    """Start from an earlier model's judge, with any calibration that it has."""

    def copy(folder: Location) -> Facts:
        judge.copy_to(folder)
        return {}

    store.add(JUDGE_COPY, copy)
