"""A method with its settings, in a run: the stages that it needs, and how it is scored on dev."""

from dataclasses import dataclass

from raytst import migrations
from raytst.console import warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.evaluation.items import Item, with_targets
from raytst.evaluation.models import DEV_CLASSIFIER, MetricModels
from raytst.methods import GENERATOR, method_named
from raytst.methods.base import RunKind
from raytst.methods.generative.stages import Base
from raytst.methods.settings import Settings
from raytst.model_folder import Card, read_card
from raytst.networks.ngram import KneserNey
from raytst.quality.stages import ADAPTED_JUDGE, JUDGE_COPY
from raytst.runs.folder import Run
from raytst.runs.objective import USABLE
from raytst.stages.base import ROWS, Stage
from raytst.stages.helpers import LanguageModel, TrainedClassifier
from raytst.stages.shards import holds_pairs, read_split
from raytst.stages.tokens import Tokens
from raytst.synthetic.teachers import is_api

PRETRAINED_ADVICE = "A pretrained model may suit it better: --method seq2seq"


def generator_card(name: object) -> Card | None:
    """The card of the seq2seq model that a `base` or a `teacher` names, if it names one."""
    model = Base(str(name)).model if name and not is_api(str(name)) else None
    card = read_card(model)[1] if model else None
    return card if card and card.method == GENERATOR else None


@dataclass(frozen=True)
class Plan:
    run: Run
    method: str
    settings: Settings

    @property
    def has_quality(self) -> bool:
        return self.run.objective == USABLE

    @property
    def base_card(self) -> Card | None:
        return generator_card(getattr(self.settings, "base", None))

    @property
    def has_learnt_dev(self) -> bool:
        """Whether the finished model has seen the dev pairs, which then cannot score it."""
        return bool(getattr(self.settings, "learn_all", False))

    @property
    def stages(self) -> dict[str, Stage]:
        """The method's own, and the judge and the metrics' models that choose its checkpoint."""
        classifier, language_model = self._metric_stages()
        kind = RunKind(holds_pairs(self.run.store.files(ROWS)), self.has_quality)
        judge = {"judge's copy": JUDGE_COPY, "judge": ADAPTED_JUDGE} if self.has_quality else {}
        metrics = {
            "dev tokens": classifier.tokens,
            "dev classifier": classifier,
            "language model": language_model,
        }
        return {**judge, **method_named(self.method).stages(self.settings, kind), **metrics}

    def check(self, corpus: Corpus, on_cluster: bool = False) -> None:
        rows, method = corpus.summary.training_rows, method_named(self.method)
        if rows < method.enough_rows(self.settings):
            warn(
                f"the corpus's {rows:,} training rows are too few for {self.method}, which learns "
                f"every word from them. {PRETRAINED_ADVICE}"
            )
        for stage in method.stages(self.settings, RunKind(corpus.paired)).values():
            if not self.run.store.has(stage):
                stage.check()
                if isinstance(stage, Base):
                    stage.check_fits(on_cluster)

    def upgrade(self) -> None:
        """Let a run that an earlier release began go on."""
        if self.run.manifest["format_version"] == 1:
            migrations.upgrade_run(self.run.folder, self.stages.values())

    def _metric_stages(self) -> tuple[TrainedClassifier, LanguageModel]:
        """The metrics' models share a method's word ids, if it has any."""
        own = method_named(self.method).stages(self.settings).values()
        tokens = next((s for s in own if isinstance(s, Tokens)), Tokens(self.settings.max_tokens))
        return TrainedClassifier(tokens, DEV_CLASSIFIER), LanguageModel(tokens)

    @property
    def can_be_scored(self) -> bool:
        return all(map(self.run.store.has, (ROWS, *self._metric_stages())))

    def metric_models(self) -> MetricModels:
        store, (classifier, language_model) = self.run.store, self._metric_stages()
        ngrams = KneserNey.load(store.files(language_model))
        vocabulary = classifier.tokens.vocabulary(store)
        return MetricModels(vocabulary, store.styles, classifier.load(store), ngrams)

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
