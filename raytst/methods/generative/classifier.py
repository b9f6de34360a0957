"""The style classifier that scores a generator's rewrites where the model has no judge."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
from torch import nn

from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.stages.base import ROWS, Store
from raytst.stages.helpers import TrainedClassifier
from raytst.stages.shards import read_split
from raytst.stages.tokens import Tokens
from raytst.text.vocabulary import UNKNOWN, Vocabulary
from raytst.training.state import snapshot

CARD, WEIGHTS = "classifier.json", "classifier.safetensors"


def classifier_stage(settings: Seq2SeqSettings) -> TrainedClassifier:
    spec = ClassifierSpec("gru", True, 64, settings.seed)
    return TrainedClassifier(Tokens(settings.max_tokens), spec)


class StyleScorer(nn.Module):
    def __init__(self, classifier: Classifier, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.classifier, self.vocabulary = classifier.requires_grad_(False), vocabulary
        # By target: the score from which a source is left alone.
        self.settled = [1.0] * classifier.output.out_features

    @classmethod
    def of_run(cls, settings: Seq2SeqSettings, store: Store) -> Self:
        """Few dev sources reach the `settled` score, so a weak classifier leaves little alone."""
        stage = classifier_stage(settings)
        scorer = cls(stage.load(store), stage.tokens.vocabulary(store))
        dev = read_split(store.files(ROWS), "dev").to_pylist()
        for target, style in enumerate(store.styles):
            rows = [row for row in dev if row.get("to", style) == style and row["style"] != target]
            if rows := [row for row in rows if row["text"] != row.get("rewrite")]:
                texts, contexts = ([row[name] for row in rows] for name in ("text", "context"))
                scores = scorer.probabilities(texts, contexts)[:, target]
                bar = np.quantile(scores, 1 - settings.left_alone, method="higher")
                scorer.settled[target] = float(bar)
            scorer.settled[target] += 1e-4
        return scorer

    def probabilities(self, texts: Sequence[str], contexts: Sequence[str]) -> np.ndarray:
        """[texts, styles]."""
        pairs = zip(texts, contexts, strict=True)
        rows = [self.vocabulary.encode_text(*pair) or [UNKNOWN] for pair in pairs]
        return self.classifier.probabilities(rows).numpy()

    def save(self, folder: Path) -> None:
        card = {
            "spec": asdict(self.classifier.spec),
            "settled": self.settled,
            "words": self.vocabulary.words,
        }
        (folder / CARD).write_text(json.dumps(card))
        safetensors.torch.save_file(snapshot(self.classifier), folder / WEIGHTS)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / CARD).exists():
            return None
        card = json.loads((folder / CARD).read_bytes())
        vocabulary, spec = Vocabulary(card["words"]), ClassifierSpec(**card["spec"])
        scorer = cls(Classifier(spec, len(vocabulary), len(card["settled"])), vocabulary)
        scorer.classifier.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        scorer.settled = card["settled"]
        return scorer
