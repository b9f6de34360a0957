"""The loss over a vocabulary, which is the largest cost of training, and where to take it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

_ROUND = 32  # a CPU compiles a kernel for each new shape, so few shapes should occur


class Places(NamedTuple):
    """Positions of a [batch, time] grid to work on, of which those with weight 1 are wanted.

    A GPU takes all positions: counting the wanted ones would make it wait for the host.
    """

    flat: Tensor  # [places]
    weight: Tensor  # [places]

    @classmethod
    def of(cls, wanted: Tensor) -> "Places":
        if not wanted.is_cpu:
            return cls(torch.arange(wanted.numel(), device=wanted.device), wanted.flatten().float())
        flat = wanted.flatten().nonzero()[:, 0]
        spare = (0, -len(flat) % _ROUND)
        return cls(pad(flat, spare), pad(torch.ones(len(flat)), spare))

    def take(self, values: Tensor) -> Tensor:
        """[batch, time, ...] to [places, ...]."""
        return values.flatten(0, 1).index_select(0, self.flat)

    def put(self, rows: Tensor, values: Tensor) -> Tensor:
        """`values` [batch, time, width] with `rows` at the wanted places."""
        change = (rows - self.take(values)) * self.weight[:, None]
        return values.flatten(0, 1).index_add(0, self.flat, change).view(values.shape)


def token_losses(logits: Tensor, wanted: Tensor) -> Tensor:
    """The cross-entropy at each position: [..., words] and [...] to [...]."""
    losses = cross_entropy(logits.flatten(0, -2), wanted.flatten(), reduction="none")
    return losses.view(wanted.shape)
