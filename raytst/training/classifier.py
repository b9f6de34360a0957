"""Train a style classifier: a method's helper, or the one behind the metrics."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier, ClassifierSpec, conicity
from raytst.networks.layers import dropout
from raytst.text.vocabulary import UNKNOWN
from raytst.training.examples import Examples
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Loss, Phase, scaled_batch_size, scaled_epochs
from raytst.training.precision import best_device
from raytst.training.salience import ONE_SIDED, steering_loss, style_salience, weakest_focus

_FEW_ROWS = 10_000
_HIDDEN_WORDS, _DROPOUT = 0.03, 0.25


def train_classifier(
    spec: ClassifierSpec,
    words: int,
    train: Examples,
    dev: Examples,
    progress: Callable[[str, int, int], None] = Hooks.progress,
    device: str | None = None,
) -> tuple[Classifier, dict[str, float]]:
    """Returns the frozen classifier with the least dev loss, and its dev scores."""
    device, counts = device or best_device().type, np.bincount(train.styles)
    # Every style weighs the same, or a rare one would never be predicted.
    balance = torch.tensor(counts.mean() / counts, dtype=torch.float32)
    dev_rows, dev_styles = dev.rows(), torch.tensor(dev.styles).long()
    batch_size = max(64, scaled_batch_size(len(train), 256))
    epochs = spec.epochs or scaled_epochs(len(train), at_100k=2, most=4)
    fewest = 400 if spec.lambda_con else 120  # the first steps only lower the conicity

    def validate(model: Classifier) -> dict[str, float]:
        probabilities = model.probabilities(dev_rows)
        loss = cross_entropy(probabilities.clamp(min=0.02).log(), dev_styles, balance)
        right = probabilities.argmax(-1) == dev_styles
        return {"log_likelihood": -loss.item(), "accuracy": 100 * right.float().mean().item()}

    def fit(salience: Tensor | None = None) -> tuple[Classifier, dict[str, float]]:
        torch.manual_seed(spec.seed)
        model = Classifier(spec, words, len(counts)).to(device)
        phase = Phase(
            "classify",
            partial(classifier_losses, model, balance.to(device), salience=salience),
            list(model.parameters()),
            steps=max(math.ceil(epochs * len(train) / batch_size), 1 if spec.epochs else fewest),
            batch_size=batch_size,
            learning_rate=6e-3,
            validations=1 if spec.lambda_con else 4,  # conicity falls late, unseen by the dev loss
        )
        hooks = Hooks(partial(validate, model), "log_likelihood", progress)
        scores = Loop(model, train, spec.seed, hooks).fit([phase]).best
        return model.requires_grad_(False), scores

    if not spec.two_sided:
        return fit()
    salience = style_salience(train, words).to(device)
    # A bidirectional marker with few rows often attends to a style word's neighbour, so it is
    # steered at once. Any other is steered only if its attention misses a style.
    if not (spec.bidirectional and len(train) < _FEW_ROWS):
        model, scores = fit()
        if weakest_focus(model, train, salience) >= ONE_SIDED:
            return model, scores
    model, scores = fit(salience)
    return model, scores | {"steered": 1}


def classifier_losses(
    model: Classifier, balance: Tensor, batch: Batch, salience: Tensor | None = None
) -> dict[str, Loss]:
    # Hiding a few words teaches the classifier what to make of ones it has never seen.
    hidden = torch.rand(batch.ids.shape, device=batch.ids.device) < _HIDDEN_WORDS
    embedded = dropout(model.embedding(batch.ids.masked_fill(hidden, UNKNOWN)), _DROPOUT, True)
    output = model.read(embedded, batch.lengths)
    style = cross_entropy(output.logits, batch.styles, balance, reduction="sum")
    losses = {"style": Loss(style, len(batch))}
    if model.spec.lambda_con:
        # The signed value would run to its negative bound, which ruins the classifier.
        conicities = conicity(output.states, batch.lengths).abs().sum()
        losses["conicity"] = Loss(conicities, len(batch), model.spec.lambda_con)
    if salience is not None:
        losses["steering"] = Loss(steering_loss(output.energies, batch, salience), len(batch))
    return losses
