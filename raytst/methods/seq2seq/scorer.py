"""The classifier of the pairs' two sides, and how far it can be trusted."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Self

import numpy as np
import safetensors.torch
from torch import nn

from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.text.vocabulary import UNKNOWN, Vocabulary
from raytst.training.state import snapshot

CARD, WEIGHTS = "classifier.json", "classifier.safetensors"


class Scorer(nn.Module):
    def __init__(self, classifier: Classifier, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.classifier, self.vocabulary = classifier.requires_grad_(False), vocabulary
        self.settled = [0.0] * classifier.output.out_features  # by target

    def probabilities(self, texts: Sequence[str], contexts: Sequence[str]) -> np.ndarray:
        """[texts, styles]."""
        pairs = zip(texts, contexts, strict=True)
        rows = [self.vocabulary.encode_text(*pair) or [UNKNOWN] for pair in pairs]
        return self.classifier.probabilities(rows).numpy()

    def calibrate(
        self, target: int, sources: Sequence[str], contexts: Sequence[str], share: float
    ) -> None:
        """Find the score that only `share` of the sources reach. A weak classifier's is high."""
        scores = self.probabilities(sources, contexts)[:, target]
        bar = np.quantile(scores, 1 - share, method="higher") if len(scores) else 1.0
        self.settled[target] = float(bar) + 1e-4

    def save(self) -> dict[str, bytes]:
        card = {
            "spec": asdict(self.classifier.spec),
            "settled": self.settled,
            "words": self.vocabulary.words,
        }
        weights = safetensors.torch.save(snapshot(self.classifier))
        return {CARD: json.dumps(card).encode(), WEIGHTS: weights}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> Self:
        card = json.loads(files[CARD])
        vocabulary = Vocabulary(card["words"])
        spec = ClassifierSpec(**card["spec"])
        scorer = cls(Classifier(spec, len(vocabulary), len(card["settled"])), vocabulary)
        scorer.classifier.load_state_dict(safetensors.torch.load(files[WEIGHTS]))
        scorer.settled = card["settled"]
        return scorer
