"""Each word's salience in each style, from counts. It checks and corrects a marker's attention.

On easy text a classifier can attend to one style's words only, and take their absence for the
other style. It is then accurate, and useless for finding what to mask in that other style.
"""

import numpy as np
import torch
from torch import Tensor

from raytst.networks.attribution import attribute
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier
from raytst.networks.layers import masked_softmax
from raytst.training.examples import Examples

ONE_SIDED = 0.4  # a `weakest_focus` below this means that some style's words are being missed
_SAMPLE = 2000  # rows


def style_salience(train: Examples, words: int) -> Tensor:
    """[styles, words]: the log of how much likelier a word is in a style than outside, or 0."""
    styles = int(train.styles.max()) + 1
    pairs = np.repeat(train.styles.astype(np.int64), train.lengths) * words + train.ids
    inside = torch.from_numpy(np.bincount(pairs, minlength=styles * words).reshape(styles, words))
    outside = inside.sum(0) - inside
    prior = 2 * styles / inside.sum()  # about two sightings a style, so that rare words get little
    rates = [counts / counts.sum(1, keepdim=True) + prior for counts in (inside, outside)]
    return (rates[0] / rates[1]).log().clamp(min=0)


def weakest_focus(marker: Classifier, train: Examples, salience: Tensor) -> float:
    """The salience of the attended words over that of the most salient, in the worst style."""
    batch = train.batch(np.random.default_rng(0).permutation(len(train))[:_SAMPLE]).to(
        salience.device
    )
    own = salience[batch.styles[:, None], batch.ids] * batch.text
    attended = (attribute(marker, batch, "explainable_attention") * own).sum(1)
    sums = (torch.bincount(batch.styles, weights) + 1e-6 for weights in (attended, own.amax(1)))
    return float(torch.div(*sums).min())


def steering_loss(energies: Tensor, batch: Batch, salience: Tensor) -> Tensor:
    """Cross-entropy between the attention and a distribution over the row's salient words."""
    wanted = masked_softmax(2 * salience[batch.styles[:, None], batch.ids], batch.text)
    return -(wanted * energies.masked_fill(~batch.real, -1e9).log_softmax(-1)).sum()
