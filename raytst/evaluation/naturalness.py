"""Naturalness in the manner of Mir et al. 2019: a classifier that tells people from machines.

Theirs learnt from three systems' outputs and is not available. This one learns from corpus
sentences with words replaced, added, repeated or dropped, so it favours no system that it scores.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from raytst.console import progress_bars
from raytst.evaluation.models import MetricData, MetricModels
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.storage import Location
from raytst.text.vocabulary import UNKNOWN
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.phase import scaled_epochs

_SPEC = ClassifierSpec("lstm", True, 64, seed=2**32 + 3)


class Naturalness:
    def __init__(self, data: MetricData, models: MetricModels) -> None:
        folder = data.folder("naturalness", asdict(_SPEC))
        if not folder.exists():
            vocabulary, train, dev = data.encoded
            with progress_bars() as show:
                classifier, scores = train_classifier(
                    replace(_SPEC, epochs=scaled_epochs(len(train), at_100k=2, most=15)),
                    len(vocabulary),
                    _with_corrupted(train),
                    _with_corrupted(dev),
                    lambda _, *steps: show("naturalness classifier", *steps),
                )
            with folder.staged(shared=True) as draft:
                classifier.save(Location.of(draft), scores)
        self._models, self._classifier = models, Classifier.load(folder)
        self.dev_accuracy: float = (folder / "classifier.json").read_json()["dev"]["accuracy"]

    def __call__(self, outputs: Sequence[str]) -> np.ndarray:
        """The probability that a person wrote each output."""
        rows = [self._models.vocabulary.encode_text(output) for output in outputs]
        human = self._classifier.probabilities([row or [UNKNOWN] for row in rows])[:, 1]
        scores: np.ndarray = human.double().numpy() * [bool(row) for row in rows]
        return scores


def _with_corrupted(examples: Examples) -> Examples:
    random = np.random.default_rng(0)
    real = [row[start:] for row, start in zip(examples.rows(), examples.offsets, strict=True)]
    corrupted = []
    for row in map(list, real):
        for _ in range(random.integers(1, 4)):
            at, other = random.integers(len(row)), int(random.choice(examples.ids))
            changes = (
                [other],
                [other],
                [row[at], other],
                [row[at]] * 2,
                [] if row[1:] else [other],
            )
            row[at : at + 1] = changes[random.integers(len(changes))]
        corrupted.append(row)
    return Examples.of(corrupted + real, [0] * len(corrupted) + [1] * len(real))
