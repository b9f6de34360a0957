"""Small models of the tokenised corpus: style classifiers, and an n-gram language model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.networks.ngram import KneserNey
from raytst.stages.base import Facts, Stage, Store, TaskStage
from raytst.stages.shards import read_sample, read_split
from raytst.stages.tokens import Tokens
from raytst.storage import Location, digest
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.progress import ProgressFile


def examples_of(store: Store, stage: Stage, split: str) -> Examples:
    """A split's rows. A large training split is sampled."""
    folder = store.files(stage)
    return Examples.from_table(
        read_sample(folder) if split == "train" else read_split(folder, split)
    )


@dataclass(frozen=True)
class TrainedClassifier(TaskStage):
    tokens: Tokens
    spec: ClassifierSpec

    @property
    def key(self) -> str:
        return f"classifier-{digest(self.tokens.key, asdict(self.spec))}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.tokens]

    def build(self, store: Store, folder: Location, device: str) -> Facts:
        train, dev = (examples_of(store, self.tokens, split) for split in ("train", "dev"))
        words, progress = len(self.tokens.vocabulary(store)), ProgressFile(folder.parent)
        classifier, scores = train_classifier(self.spec, words, train, dev, progress, device)
        classifier.save(folder, scores)
        return scores

    def load(self, store: Store) -> Classifier:
        return Classifier.load(store.files(self))


@dataclass(frozen=True)
class LanguageModel(TaskStage):
    tokens: Tokens

    @property
    def key(self) -> str:
        return f"ngrams-{digest(self.tokens.key)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.tokens]

    def build(self, store: Store, folder: Location, device: str) -> Facts:
        fit_language_model(examples_of(store, self.tokens, "train")).save(folder)
        return {}


def fit_language_model(train: Examples) -> KneserNey:
    starts, ends = train.starts[:-1] + train.offsets, train.starts[1:]
    return KneserNey.fit([train.ids[a:b].tolist() for a, b in zip(starts, ends, strict=True)])
