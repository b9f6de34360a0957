"""A style classifier and a language model, trained on the corpus and seen by no method."""

import contextlib
import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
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
from raytst.text.vocabulary import MASK, SEPARATOR, UNKNOWN, Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples

# Seeds beyond the range of any helper's, so that no judge is ever a method's own classifier.
ARCHITECTURES = {
    "bilstm": ClassifierSpec("lstm", True, 64, seed=2**32),
    "bigru": ClassifierSpec("gru", True, 64, seed=2**32 + 1),
}
DEV_JUDGE = ClassifierSpec("lstm", True, 64, seed=2**32 + 2)
MOST_TOKENS = 256  # of each training row that a judge learns from
_FEW_ROWS = 20_000
_ABOVE_CHANCE = 15  # points of accuracy, under which a judge gets a warning
_VERSION = 1  # of the cache


@dataclass
class Judges:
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

    def surprise(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, 2]: each text's negative log-probability, and its number of tokens."""
        # UNKNOWN is common in training, and gibberish must not borrow its probability.
        rows = [
            [MASK if id_ == UNKNOWN else id_ for id_ in self.vocabulary.encode_text(text)]
            for text in texts
        ]
        nats = -self.language_model.log_probabilities(rows)
        return np.stack([nats, [len(row) + 1 for row in rows]], 1)


class JudgeData:
    """A corpus's train and dev rows, in an order that owes nothing to the styles' names."""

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
            prefixes = [
                [*vocabulary.encode(r[1][-MOST_TOKENS:]), SEPARATOR] if r[1] else [] for r in chosen
            ]
            texts = [vocabulary.encode(row[2][:MOST_TOKENS]) or [UNKNOWN] for row in chosen]
            ids = [prefix + text for prefix, text in zip(prefixes, texts, strict=True)]
            return Examples.of(ids, [row[3] for row in chosen], [len(p) for p in prefixes])

        return vocabulary, examples("train"), examples("dev")


def warn_if_guessing(accuracy: float, styles: int) -> None:
    if accuracy < 100 / styles + _ABOVE_CHANCE:
        warn(
            f"the judge is right on only {accuracy:.0f}% of dev sentences, which is near chance, "
            "so scores and statuses mean little. See with `raytst inspect` if the styles differ."
        )


@contextlib.contextmanager
def _threads_for(rows: int) -> Iterator[None]:
    """On a busy machine threads wait for each other, and a small judge then takes minutes."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if rows > _FEW_ROWS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def corpus_judges(data: JudgeData, architecture: str) -> Judges:
    """From the cache, or trained now and cached."""
    spec = ARCHITECTURES[architecture]
    folder = data.folder(asdict(spec))
    if not folder.exists():
        note("Training this corpus's judges. They are cached for next time.")
        vocabulary, train, dev = data.encoded()
        with progress_bars() as show, _threads_for(len(train)):
            classifier, scores = train_classifier(
                spec, len(vocabulary), train, dev, lambda _, *steps: show("judge", *steps)
            )
        with folder.staged(shared=True) as draft:
            classifier.save(Location.of(draft), scores)
            fit_language_model(train).save(Location.of(draft))
            Location.of(draft / "vocabulary.json").write_json(vocabulary.words)
    warn_if_guessing((folder / "classifier.json").read_json()["dev"]["accuracy"], len(data.styles))
    vocabulary = Vocabulary((folder / "vocabulary.json").read_json())
    return Judges(vocabulary, data.styles, Classifier.load(folder), KneserNey.load(folder))
