"""Why explainable attention does or does not hide more style than vanilla attention.

Each attribution, and each variant of SA-MLM's marker, masks the test set down to the self-BLEU of
the paper's Table 2, and classifiers look for the style that is left. jobs/reproduce.py runs this.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB
from torch import Tensor

from raytst.evaluation.models import DEV_CLASSIFIER
from raytst.evaluation.scores import bleu_counts, corpus_bleu
from raytst.methods.word.samlm.masking import attention_surplus
from raytst.methods.word.samlm.settings import PAPER
from raytst.networks.attribution import ATTRIBUTIONS, Attribution, attribute
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier, ClassifierSpec, conicity
from raytst.text.vocabulary import MASK, UNKNOWN
from raytst.training.classifier import classifier_losses, train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Loop
from raytst.training.phase import Loss, Phase
from raytst.training.precision import best_device
from raytst.training.salience import style_salience, weakest_focus

BLEU = 63  # between the paper's 62.4 for vanilla and 64.3 for explainable attention
LAMBDAS = (0, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5)
_BATCH, _RETRAINED_ROWS = 256, 60_000


@dataclass(frozen=True)
class Marker:
    lambda_con: float = 0.0
    signed: bool = False  # the paper's formula, where raytst penalises the absolute value
    trains_attention: bool = True  # the authors' code does not
    bidirectional: bool = False
    learning_rate: float = 6e-3

    def trained(
        self, words: int, train: Examples, epochs: float, seed: int, device: torch.device
    ) -> Classifier:
        torch.manual_seed(seed)
        spec = ClassifierSpec("lstm", self.bidirectional, PAPER["classifier_width"], seed)
        model, balance = Classifier(spec, words, 2).to(device), torch.ones(2, device=device)
        for layer in (model.project, model.query):
            layer.requires_grad_(self.trains_attention)
        states: list[Tensor] = []
        hook = model.recurrent.register_forward_hook(lambda *call: states.append(call[-1]))

        def losses(batch: Batch) -> dict[str, Loss]:
            style, found = classifier_losses(model, balance, batch), states.pop()
            cones = conicity(found, batch.lengths)
            total = (cones if self.signed else cones.abs()).sum()
            return style | {"conicity": Loss(total, len(batch), self.lambda_con)}

        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        steps = round(epochs * len(train) / _BATCH)
        phase = Phase("marker", losses, trained, steps, _BATCH, self.learning_rate, 0)
        Loop(model, train, seed).fit([phase])
        hook.remove()
        return model.requires_grad_(False)


MARKERS = {
    "vanilla": Marker(),
    "explainable": Marker(10),
    "signed": Marker(10, signed=True),
    "weight 1": Marker(1),
    "weight 0.1": Marker(0.1),
    "vanilla, slowly": Marker(learning_rate=1e-3),
    "explainable, slowly": Marker(10, learning_rate=1e-3),
    "vanilla, untrained attention": Marker(trains_attention=False),
    "explainable, untrained attention": Marker(10, trains_attention=False),
    "vanilla, bidirectional": Marker(bidirectional=True),
    "explainable, bidirectional": Marker(10, bidirectional=True),
}


@dataclass(frozen=True)
class Study:
    words: int
    train: Examples
    dev: Examples
    test: Examples
    seed: int
    epochs: float

    def attributions(self) -> dict[str, Any]:
        """Table 2. The gradients are those of the vanilla marker."""
        vanilla, explainable = (self._trained(MARKERS[name]) for name in ("vanilla", "explainable"))
        salience = style_salience(self.train, self.words).to(best_device())
        scorer, found = self._scorer(), {}
        for name in ATTRIBUTIONS:
            marker = explainable if name == "explainable_attention" else vanilla
            found[name] = self._learnt(marker) | self._at_equal_bleu(marker, name, scorer)[0]
            if name.endswith("attention"):
                found[name]["focus"] = round(weakest_focus(marker, self.train, salience), 2)
        return found

    def markers(self) -> dict[str, Any]:
        scorer = self._scorer()
        return {name: self._read(self._trained(each), scorer) for name, each in MARKERS.items()}

    def _scorer(self) -> Classifier:
        return train_classifier(DEV_CLASSIFIER, self.words, self.train, self.dev)[0]

    @property
    def _batch(self) -> Batch:
        return self.test.batch(np.arange(len(self.test))).to(best_device())

    def _trained(self, marker: Marker) -> Classifier:
        return marker.trained(self.words, self.train, self.epochs, self.seed, best_device())

    def _learnt(self, marker: Classifier) -> dict[str, float]:
        output = marker(self._batch.ids, self._batch.lengths)
        return {
            "accuracy": self._accuracy(output.logits.argmax(-1).cpu()),
            "conicity": round(conicity(output.states, self._batch.lengths).mean().item(), 3),
        }

    def _at_equal_bleu(
        self, marker: Classifier, attribution: Attribution, scorer: Classifier
    ) -> tuple[dict[str, float], list[list[int]]]:
        """The style that is left in the masked test text, and that text."""
        scores = attribute(marker, self._batch, attribution)
        bleus = [self._bleu(_masked(self._batch, scores, value)) for value in LAMBDAS]
        texts = _masked(self._batch, scores, lambda_eps := float(np.interp(BLEU, bleus, LAMBDAS)))
        return {
            "lambda_eps": lambda_eps,
            "self_bleu": round(self._bleu(texts), 2),
            "as_unknown": self._accuracy(scorer.probabilities(_unknown(texts)).argmax(-1)),
        }, texts

    def _read(self, marker: Classifier, scorer: Classifier) -> dict[str, float]:
        """With the accuracy of a second classifier, which is trained on masked text."""
        found, texts = self._at_equal_bleu(marker, "explainable_attention", scorer)
        rows = np.random.default_rng(0).permutation(len(self.train))[:_RETRAINED_ROWS]
        seen, counts = [], CountVectorizer(token_pattern=r"\d+")
        for part in np.array_split(rows, -(-len(rows) // 4096)):
            batch = self.train.batch(part).to(best_device())
            scores = attribute(marker, batch, "explainable_attention")
            seen += _masked(batch, scores, found["lambda_eps"])
        retrained = BernoulliNB(fit_prior=False)
        retrained.fit(counts.fit_transform(map(_text, seen)), self.train.styles[rows])
        predicted = retrained.predict(counts.transform(map(_text, texts)))
        return self._learnt(marker) | found | {"retrained": self._accuracy(predicted)}

    def _bleu(self, texts: list[list[int]]) -> float:
        pairs = zip(texts, self.test.rows(), strict=True)
        counts = [bleu_counts(_text(masked), [_text(source)]) for masked, source in pairs]
        return corpus_bleu(np.sum(counts, 0).tolist())

    def _accuracy(self, predicted: Any) -> float:
        return round(100 * float((np.asarray(predicted) == self.test.styles).mean()), 2)


def _masked(batch: Batch, scores: Tensor, lambda_eps: float) -> list[list[int]]:
    ids = batch.ids.masked_fill(attention_surplus(scores, batch.lengths, lambda_eps), MASK)
    return [row[:n] for row, n in zip(ids.tolist(), batch.lengths.tolist(), strict=True)]


def _unknown(texts: list[list[int]]) -> list[list[int]]:
    return [[UNKNOWN if id_ == MASK else id_ for id_ in row] for row in texts]


def _text(ids: list[int]) -> str:
    return " ".join(map(str, ids))
