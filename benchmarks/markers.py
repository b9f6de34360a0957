"""Why explainable attention does or does not hide more style than vanilla attention.

Each variant of SA-MLM's marker is trained once, and its masks are read by three classifiers at the
self-BLEU of the paper's Table 2. jobs/reproduce.py runs this.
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
from raytst.networks.attribution import attribute
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier, ClassifierSpec, conicity
from raytst.text.vocabulary import MASK, UNKNOWN
from raytst.training.classifier import classifier_losses, train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Loop
from raytst.training.phase import Loss, Phase
from raytst.training.precision import best_device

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


def compare(
    words: int, train: Examples, dev: Examples, test: Examples, seed: int, epochs: float
) -> dict[str, Any]:
    device, scorer = best_device(), train_classifier(DEV_CLASSIFIER, words, train, dev)[0]
    return {
        name: study(marker.trained(words, train, epochs, seed, device), scorer, train, test)
        for name, marker in MARKERS.items()
    }


def study(
    marker: Classifier, scorer: Classifier, train: Examples, test: Examples
) -> dict[str, Any]:
    """What the marker learnt, and the style that is left in its masked text at equal BLEU."""
    device = marker.output.weight.device
    rows = np.random.default_rng(0).permutation(len(train))[:_RETRAINED_ROWS]
    batch, seen = test.batch(np.arange(len(test))).to(device), train.batch(rows).to(device)
    output, scores = marker(batch.ids, batch.lengths), _attention(marker, batch)

    def masked(of: Batch, attention: Tensor, lambda_eps: float) -> list[list[int]]:
        ids = of.ids.masked_fill(attention_surplus(attention, of.lengths, lambda_eps), MASK)
        return [row[:n] for row, n in zip(ids.tolist(), of.lengths.tolist(), strict=True)]

    def bleu(lambda_eps: float) -> float:
        pairs = zip(masked(batch, scores, lambda_eps), test.rows(), strict=True)
        return corpus_bleu(
            np.sum([bleu_counts(_text(a), [_text(b)]) for a, b in pairs], 0).tolist()
        )

    def accuracy(predicted: Any) -> float:
        return round(100 * float((np.asarray(predicted) == test.styles).mean()), 2)

    def scored(texts: list[list[int]]) -> float:
        return accuracy(scorer.probabilities([row or [UNKNOWN] for row in texts]).argmax(-1))

    bleus = [bleu(value) for value in LAMBDAS]
    lambda_eps = float(np.interp(BLEU, bleus, LAMBDAS))
    texts, counts = masked(batch, scores, lambda_eps), CountVectorizer(token_pattern=r"\d+")
    learnt = counts.fit_transform(map(_text, masked(seen, _attention(marker, seen), lambda_eps)))
    retrained = BernoulliNB(fit_prior=False).fit(learnt, train.styles[rows])
    at_paper = masked(batch, scores, 0.15)
    return {
        "accuracy": accuracy(output.logits.argmax(-1).cpu()),
        "conicity": round(conicity(output.states, batch.lengths).mean().item(), 3),
        "top_attention": round(scores.amax(1).mean().item(), 3),
        "paper_lambda": [scored(_unknown(at_paper)), round(bleus[LAMBDAS.index(0.15)], 2)],
        "lambda_eps": round(lambda_eps, 2),
        "self_bleu": round(bleu(lambda_eps), 2),
        "as_unknown": scored(_unknown(texts)),
        "deleted": scored([[id_ for id_ in row if id_ != MASK] for row in texts]),
        "retrained": accuracy(retrained.predict(counts.transform(map(_text, texts)))),
    }


def _attention(marker: Classifier, batch: Batch) -> Tensor:
    parts = torch.arange(len(batch), device=batch.ids.device).split(4096)
    return torch.cat([attribute(marker, batch[rows], "explainable_attention") for rows in parts])


def _unknown(texts: list[list[int]]) -> list[list[int]]:
    return [[UNKNOWN if id_ == MASK else id_ for id_ in row] for row in texts]


def _text(ids: list[int]) -> str:
    return " ".join(map(str, ids))
