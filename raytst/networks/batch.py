"""Sentences as padded tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raytst.text.vocabulary import PAD


@dataclass(frozen=True)
class Batch:
    """Each row is `context SEPARATOR text`, or only `text`."""

    ids: Tensor  # [batch, time]
    lengths: Tensor  # [batch]
    offsets: Tensor  # [batch], where the text starts
    styles: Tensor  # [batch]: the label in training, the target in a rewrite
    style_mask: Tensor | None = None  # [batch, time], how much of each token is hidden
    words: Sequence[Sequence[str]] = ()  # in a rewrite, how each row's text is spelt

    @classmethod
    def of(
        cls,
        rows: Sequence[Sequence[int]],
        styles: Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
    ) -> "Batch":
        zeros = [0] * len(rows)
        return cls(
            ids=pad(rows, np.int64),
            lengths=torch.tensor([len(row) for row in rows]),
            offsets=torch.tensor(zeros if offsets is None else offsets, dtype=torch.long),
            styles=torch.tensor(zeros if styles is None else styles, dtype=torch.long),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Tensor) -> "Batch":
        chosen: dict[str, Any] = {name: tensor[rows] for name, tensor in self._tensors()}
        return replace(self, words=(), **chosen)

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self
        moved: dict[str, Any] = {
            n: t.pin_memory().to(device, non_blocking=True) for n, t in self._tensors()
        }
        return replace(self, **moved)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for field in fields(self):
            if isinstance(tensor := getattr(self, field.name), Tensor):
                yield field.name, tensor

    @property
    def real(self) -> Tensor:
        """True where there is a token, not padding."""
        return within(self.lengths, self.ids.size(1))

    @property
    def text(self) -> Tensor:
        """True where there is a token of the text, not of its context."""
        return self.real & ~within(self.offsets, self.ids.size(1))


def within(lengths: Tensor, width: int) -> Tensor:
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def pad(rows: Sequence[Sequence[Any]], dtype: type) -> Tensor:
    padded: np.ndarray = np.full((len(rows), max(1, *map(len, rows))), PAD, dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)


def by_length(lengths: Sequence[int], tokens: int = 4096) -> Iterator[list[int]]:
    """Group row numbers so that each group pads little and holds about `tokens` tokens."""
    group: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[row] > tokens:
            yield group
            group = []
        group.append(row)
    if group:
        yield group
