"""The loss over a vocabulary, which is the largest cost of training, and where to take it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from raytst.networks.blas import product
from raytst.networks.products import linear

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


def nats(logits: Tensor, wanted: Tensor) -> Tensor:
    """The cross-entropy at each position: [..., words] and [...] to [...]."""
    flat = logits.flatten(0, -2), wanted.flatten()
    losses = _Nats.apply(*flat) if logits.is_cpu else cross_entropy(*flat, reduction="none")
    return losses.view(wanted.shape)


class _Nats(torch.autograd.Function):
    """Two passes over the logits, in their own number format. Autograd's takes six, in float32."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, wanted: Tensor) -> Tensor:
        chances = logits.softmax(-1)
        ctx.save_for_backward(chances, wanted[:, None])
        return -chances.gather(1, wanted[:, None])[:, 0].float().clamp(min=1e-37).log()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        chances, wanted = ctx.saved_tensors
        scale = upstream.to(chances.dtype)[:, None]
        return (chances * scale).scatter_add_(1, wanted, -scale), None


def logits_of(states: Tensor, weight: Tensor, bias: Tensor, known: Tensor | None = None) -> Tensor:
    """A linear layer. If a pass without gradients has left its result `known`, that is reused."""
    if known is None:
        return linear(states, weight, bias)
    logits: Tensor = _Known.apply(states.to(known.dtype), weight, bias, known)
    return logits


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, known: Tensor) -> Tensor:
        ctx.save_for_backward(states, weight)
        return known.view_as(known)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        states, weight = ctx.saved_tensors
        rows = upstream.flatten(0, -2)
        to_states = product(upstream, weight.to(rows.dtype))
        return to_states, product(rows.T, states.flatten(0, -2)), rows.sum(0), None
