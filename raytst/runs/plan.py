"""Which stages a method's settings need. A stage's name holds all that its result depends on."""

from dataclasses import asdict, dataclass
from typing import Any

from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.evaluation.items import Item, with_targets
from raytst.evaluation.judges import DEV_JUDGE, Judges, load_classifier, load_language_model
from raytst.methods import method_named
from raytst.methods.settings import Settings
from raytst.networks.classifier import ClassifierSpec
from raytst.runs.folder import Run, Stage
from raytst.runs.shards import read_split
from raytst.storage import digest
from raytst.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Plan:
    run: Run
    method: str
    settings: Settings
    split: str = "train"  # the one whose tokens are attributed and marked

    @property
    def tokens(self) -> Stage:
        settings = self.settings
        return self.run.stage("tokens", settings.max_tokens, settings.min_count, settings.max_words)

    @property
    def specs(self) -> dict[str, ClassifierSpec]:
        """The method's helpers, and the judge that chooses its checkpoint."""
        return method_named(self.method).helper_specs(self.settings) | {"judge": DEV_JUDGE}

    def classifier(self, name: str) -> Stage:
        return self.run.stage("classifier", self.tokens.key, asdict(self.specs[name]))

    @property
    def language_model(self) -> Stage:
        return self.run.stage("ngrams", self.tokens.key)

    @property
    def encoder(self) -> Stage | None:
        """A copy of the pretrained encoder, so that workers need neither the hub nor its folder."""
        wanted = method_named(self.method).pretrained(self.settings)
        return self.run.stage("encoder", *wanted) if wanted else None

    @property
    def attribution_key(self) -> str:
        """Shared by all stages of marks that hold the same attributions."""
        attribution = method_named(self.method).attribution(self.settings)
        return f"marks-{digest(self.classifier('marker').key, attribution, self.split)}"

    @property
    def marks(self) -> Stage:
        inputs: dict[str, Any] = method_named(self.method).style_mask_settings(self.settings)
        return self.run.stage(self.attribution_key, self.method, inputs)

    @property
    def styles(self) -> list[str]:
        return list(self.run.rows.facts["styles"])

    def vocabulary(self) -> Vocabulary:
        return Vocabulary((self.tokens.files / "vocabulary.json").read_json())

    def judges(self) -> Judges:
        classifier = load_classifier(self.classifier("judge").files)
        ngrams = load_language_model(self.language_model.files)
        return Judges(self.vocabulary(), self.styles, classifier, ngrams)

    def dev_items(self) -> list[Item]:
        styles = self.styles
        rows = [
            Row(row["text"], styles[row["style"]], "dev", row["context"])
            for row in read_split(self.run.rows.files, "dev").to_pylist()
        ]
        rows.sort(key=lambda row: text_key(row.text))
        return with_targets(rows[: self.settings.dev_rows], styles)
