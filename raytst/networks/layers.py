"""Small layers whose output never depends on padding."""

from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from raytst.networks.gru import Gru, stock_states


def dropout(inputs: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout. On a CPU it draws eight decisions at a time, at rates in steps of 1/256."""
    if not training or rate == 0:
        return inputs
    if not inputs.is_cpu:
        return nn.functional.dropout(inputs, rate)
    cut = round(rate * 256)
    bits = torch.empty((inputs.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    keep = bits.view(torch.uint8)[: inputs.numel()].view(inputs.shape) >= cut
    return inputs * keep.view(torch.uint8).to(inputs.dtype).mul_(256 / (256 - cut))


def masked_softmax(scores: Tensor, allowed: Tensor) -> Tensor:
    return scores.float().masked_fill(~allowed, -1e9).softmax(-1) * allowed


class Recurrent(nn.Module):
    """An LSTM or GRU over right-padded rows, in one direction or both.

    The backward direction reads each row reversed within its own length. That gives the states
    of a packed sequence, without packing's cost or its copy of the lengths to the host.
    """

    def __init__(self, cell: str, inputs: int, width: int, bidirectional: bool) -> None:
        super().__init__()
        self.directions = nn.ModuleList(
            Gru(inputs, width) if cell == "gru" else nn.LSTM(inputs, width, batch_first=True)
            for _ in range(1 + bidirectional)
        )

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, since cuDNN has no backward pass in the other.

        A frozen classifier needs that pass, and without dropout the two modes agree.
        """
        return super().train(True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time, inputs] to [batch, time, directions * width]."""
        states = self._read(0, inputs)
        if len(self.directions) == 1:
            return states
        backward = self._read(1, reversed_rows(inputs, lengths))
        return torch.cat([states, reversed_rows(backward, lengths)], -1)

    def _read(self, direction: int, inputs: Tensor) -> Tensor:
        cell = cast(nn.RNNBase, self.directions[direction])
        return cell.read(inputs) if isinstance(cell, Gru) else stock_states(cell, inputs)


def reversed_rows(inputs: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each row of [batch, time, width] within its own length."""
    rows, time = (torch.arange(size, device=inputs.device) for size in inputs.shape[:2])
    index = (lengths[:, None] - 1 - time) % len(time) + len(time) * rows[:, None]
    return _Swap.apply(inputs.flatten(0, 1), index.flatten()).view(inputs.shape)


class _Swap(torch.autograd.Function):
    """Reorder rows by a permutation that is its own inverse, so the gradient needs no scatter."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        return rows.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream.index_select(0, *ctx.saved_tensors), None
