"""The style classifier and the language model behind the metrics. No method learns from them."""

import contextlib
import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from raytst.console import note, progress_bars, warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.networks.ngram import KneserNey
from raytst.stages.helpers import fit_language_model
from raytst.stages.shards import MOST_ROWS
from raytst.storage import Location, cache_folder, digest
from raytst.text.tokens import words
from raytst.text.vocabulary import MASK, UNKNOWN, Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples

# These seeds are outside the range of the setting `seed`, so no method has the same classifier.
ARCHITECTURES = {
    "bilstm": ClassifierSpec("lstm", True, 64, seed=2**32),
    "bigru": ClassifierSpec("gru", True, 64, seed=2**32 + 1),
}
DEV_CLASSIFIER = ClassifierSpec("lstm", True, 64, seed=2**32 + 2)
MOST_TOKENS = 256  # that are read of each training row
_FEW_ROWS = 20_000
_ABOVE_CHANCE = 15  # points of accuracy, under which a classifier gets a warning
_VERSION = 1  # of the cache


@dataclass
class MetricModels:
    vocabulary: Vocabulary
    styles: list[str]  # in the order of the classifier's outputs
    classifier: Classifier
    language_model: KneserNey

    def styles_of(self, texts: Sequence[str], contexts: Sequence[str]) -> list[str]:
        rows = [
            self.vocabulary.encode_text(*pair) or [UNKNOWN]
            for pair in zip(texts, contexts, strict=True)
        ]
        return [self.styles[index] for index in self.classifier.probabilities(rows).argmax(-1)]

    def log_losses(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, 2]: each text's negative log-probability, and its number of tokens."""
        # UNKNOWN is common in training, and gibberish must not borrow its probability.
        rows = [
            [MASK if id_ == UNKNOWN else id_ for id_ in self.vocabulary.encode_text(text)]
            for text in texts
        ]
        nats = -self.language_model.log_probabilities(rows)
        return np.stack([nats, [len(row) + 1 for row in rows]], 1)


class MetricData:
    """A corpus's train and dev rows, in an order that does not depend on the styles' names."""

    def __init__(self, corpus: Corpus) -> None:
        corpus.check_trainable()
        sums: dict[str, int] = defaultdict(int)

        def key(row: Row) -> tuple[bool, int]:
            content = repr((row.split, row.context, row.text)).encode()
            sums[row.style] += int.from_bytes(hashlib.sha1(content).digest(), "big")
            return row.split == "train", text_key(row.text)

        rows = heapq.nsmallest(MOST_ROWS, (r for r in corpus.rows() if r.split != "test"), key)
        self.styles = sorted(sums, key=sums.__getitem__)
        self.key = digest(_VERSION, sorted(sums.values()))
        self._rows = rows

    def folder(self, *parts: Any) -> Location:
        return Location.of(cache_folder() / "judges" / f"{self.key}-{digest(*parts)}")

    @cached_property
    def encoded(self) -> tuple[Vocabulary, Examples, Examples]:
        """The vocabulary, the training examples and the dev examples."""
        rows = sorted(
            (text_key(r.text), words(r.context), words(r.text), self.styles.index(r.style), r.split)
            for r in self._rows
        )
        counts = Counter(word for r in rows if r[4] == "train" for word in (*r[1], *r[2]))
        vocabulary = Vocabulary.from_counts(counts, min_count=2, limit=30_000)

        def examples(split: str) -> Examples:
            chosen = [row for row in rows if row[4] == split]
            encoded = (
                vocabulary.encode_row(r[2][:MOST_TOKENS], r[1][-MOST_TOKENS:]) for r in chosen
            )
            ids, offsets = zip(*encoded, strict=True)
            return Examples.of(ids, [row[3] for row in chosen], offsets)

        return vocabulary, examples("train"), examples("dev")


def warn_if_guessing(accuracy: float, styles: int) -> None:
    if accuracy < 100 / styles + _ABOVE_CHANCE:
        warn(
            f"the style classifier is right on only {accuracy:.0f}% of dev sentences, which is "
            "near chance, so scores and statuses mean little. See with `raytst inspect` if the "
            "styles differ."
        )


@contextlib.contextmanager
def _threads_for(rows: int) -> Iterator[None]:
    """On a busy machine threads wait for each other, and a small network then takes minutes."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if rows > _FEW_ROWS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def metric_models(data: MetricData, architecture: str) -> MetricModels:
    """From the cache, or trained now and cached."""
    spec = ARCHITECTURES[architecture]
    folder = data.folder(asdict(spec))
    if not folder.exists():
        note("Training the classifier and language model that score this corpus. They are cached.")
        vocabulary, train, dev = data.encoded
        with progress_bars() as show, _threads_for(len(train)):
            classifier, scores = train_classifier(
                spec, len(vocabulary), train, dev, lambda _, *steps: show("classifier", *steps)
            )
        with folder.staged(shared=True) as draft:
            classifier.save(Location.of(draft), scores)
            fit_language_model(train).save(Location.of(draft))
            Location.of(draft / "vocabulary.json").write_json(vocabulary.words)
    warn_if_guessing((folder / "classifier.json").read_json()["dev"]["accuracy"], len(data.styles))
    vocabulary = Vocabulary((folder / "vocabulary.json").read_json())
    return MetricModels(vocabulary, data.styles, Classifier.load(folder), KneserNey.load(folder))
