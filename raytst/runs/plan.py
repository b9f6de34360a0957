"""A method with its settings, in a run: the stages that it needs, and how it is scored on dev."""

from dataclasses import dataclass

from raytst.console import warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.evaluation.items import Item, with_targets
from raytst.evaluation.judges import DEV_JUDGE, Judges
from raytst.methods import method_named
from raytst.methods.settings import Settings
from raytst.networks.ngram import KneserNey
from raytst.quality import stages as quality
from raytst.runs.folder import Run
from raytst.runs.objective import USABLE
from raytst.stages.base import ROWS, Stage
from raytst.stages.helpers import LanguageModel, TrainedClassifier
from raytst.stages.shards import read_split
from raytst.stages.tokens import Tokens

PRETRAINED_ADVICE = "A pretrained model may suit it better: --method seq2seq"


@dataclass(frozen=True)
class Plan:
    run: Run
    method: str
    settings: Settings

    @property
    def has_quality(self) -> bool:
        return self.run.objective == USABLE

    @property
    def stages(self) -> dict[str, Stage]:
        """The method's own, and the judges that choose its checkpoint."""
        judge, language_model = self._judging()
        own = method_named(self.method).stages(self.settings)
        return (
            own
            | (quality.STAGES if self.has_quality else {})
            | {
                "judges' tokens": judge.tokens,
                "judge": judge,
                "language model": language_model,
            }
        )

    def check(self, corpus: Corpus) -> None:
        rows = corpus.summary.training_rows
        if rows < method_named(self.method).enough_rows(self.settings):
            warn(
                f"the corpus's {rows:,} training rows are too few for {self.method}, which learns "
                f"every word from them. {PRETRAINED_ADVICE}"
            )
        for stage in self.stages.values():
            if not self.run.store.has(stage):
                stage.check()

    def _judging(self) -> tuple[TrainedClassifier, LanguageModel]:
        """The judges share a method's word ids, if it has any."""
        own = method_named(self.method).stages(self.settings).values()
        tokens = next((s for s in own if isinstance(s, Tokens)), Tokens(self.settings.max_tokens))
        return TrainedClassifier(tokens, DEV_JUDGE), LanguageModel(tokens)

    @property
    def can_be_judged(self) -> bool:
        return all(map(self.run.store.has, (ROWS, *self._judging())))

    def judges(self) -> Judges:
        store, (judge, language_model) = self.run.store, self._judging()
        ngrams = KneserNey.load(store.files(language_model))
        return Judges(judge.tokens.vocabulary(store), store.styles, judge.load(store), ngrams)

    def dev_items(self) -> list[Item]:
        store = self.run.store
        styles = store.styles
        rows = [
            Row(
                r["text"],
                styles[r["style"]],
                "dev",
                r["context"],
                r.get("rewrite", ""),
                r.get("to", ""),
            )
            for r in read_split(store.files(ROWS), "dev").to_pylist()
        ]
        rows.sort(key=lambda row: text_key(row.text))
        return with_targets(rows, store.targets or styles)[: self.settings.dev_rows]
