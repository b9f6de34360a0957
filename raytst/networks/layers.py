"""Small layers whose output never depends on padding."""

from typing import Self

import torch
from torch import Tensor, nn


def dropout(inputs: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout. On a CPU it draws eight decisions at a time, at rates in steps of 1/256."""
    if not training or rate == 0:
        return inputs
    if inputs.is_cuda:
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
        kind = {"lstm": nn.LSTM, "gru": nn.GRU}[cell]
        self.directions = nn.ModuleList(
            kind(inputs, width, batch_first=True) for _ in range(1 + bidirectional)
        )

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, since cuDNN has no backward pass in the other.

        A frozen classifier needs that pass, and without dropout the two modes agree.
        """
        return super().train(True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time, inputs] to [batch, time, directions * width]."""
        states: Tensor = self.directions[0](inputs)[0]
        if len(self.directions) == 1:
            return states
        backward = self.directions[1](_reversed(inputs, lengths))[0]
        return torch.cat([states, _reversed(backward, lengths)], -1)


def _reversed(inputs: Tensor, lengths: Tensor) -> Tensor:
    time = inputs.size(1)
    index = (lengths[:, None] - 1 - torch.arange(time, device=inputs.device)) % time
    return inputs.gather(1, index[..., None].expand_as(inputs))
