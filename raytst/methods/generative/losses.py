"""A generator's losses: the likelihood of each rewrite, and CPO's preference for the chosen one."""

from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import logsigmoid

from raytst.methods.generative import network
from raytst.methods.generative.examples import IGNORED, PairBatch
from raytst.networks.words import token_losses
from raytst.training.phase import Loss


def pair_losses(
    generator: Any, batch: PairBatch, beta: float, tokens: Tensor | None = None
) -> dict[str, Loss]:
    """`beta` is 0 without preferences. With sorted `tokens`, the softmax is over those alone."""
    labels, real, rows = batch.labels, batch.labels != IGNORED, {}
    if tokens is not None:
        rows = network.output_rows(generator, tokens)
        labels = torch.searchsorted(tokens, labels).where(real, IGNORED)
    inputs = network.architecture(generator.config).training_inputs(generator, batch)
    inputs["use_cache"] = False
    logits = functional_call(generator, rows, kwargs=inputs, tie_weights=False).logits
    surprise = token_losses(logits, labels).sum(1)  # [rows]: minus the log-likelihood
    pairs = len(surprise) - len(batch.chosen)
    losses = {"rewrite": Loss(surprise[:pairs].sum(), real[:pairs].sum())}
    if beta:  # Xu et al. 2024, eq. 3
        margins = surprise[pairs:] - surprise[batch.chosen]
        losses["preference"] = Loss(-logsigmoid(beta * margins).sum(), len(margins))
    return losses
