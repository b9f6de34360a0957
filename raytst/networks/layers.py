"""Small layers whose output never depends on padding."""

from typing import Self

import torch
from torch import Tensor, nn

from raytst.networks import columns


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
            (nn.GRU if cell == "gru" else nn.LSTM)(inputs, width, batch_first=True)
            for _ in range(1 + bidirectional)
        )

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, since cuDNN has no backward pass in the other.

        A frozen classifier needs that pass, and without dropout the two modes agree.
        """
        return super().train(True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time, inputs] to [batch, time, directions * width]."""
        states = states_of(self.directions[0], inputs)
        if len(self.directions) == 1:
            return states
        backward = states_of(self.directions[1], reversed_rows(inputs, lengths))
        return torch.cat([states, reversed_rows(backward, lengths)], -1)


def states_of(cell: nn.Module, inputs: Tensor, state: Tensor | None = None) -> Tensor:
    """[batch, time, inputs] to [batch, time, width], starting from `state` [batch, width].

    On a GPU it runs in the weights' precision. Autocast would give cuDNN float16 even when asked
    for bfloat16, where no loss scaler keeps small gradients from vanishing.
    """
    if columns.suits(cell, inputs):
        return columns.gru_states(cell, inputs, state)
    dtype = next(cell.parameters()).dtype
    with torch.autocast("cuda", enabled=False):
        start = None if state is None else state[None].to(dtype).contiguous()
        states: Tensor = cell(inputs.to(dtype), start)[0]
    return states


def reversed_rows(inputs: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each row of [batch, time, width] within its own length."""
    rows, time = (torch.arange(size, device=inputs.device) for size in inputs.shape[:2])
    index = (lengths[:, None] - 1 - time) % len(time) + len(time) * rows[:, None]
    return inputs.flatten(0, 1).index_select(0, index.flatten()).view(inputs.shape)
