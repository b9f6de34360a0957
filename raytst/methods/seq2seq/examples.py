"""Training pairs: each row is a prompt's pieces, then its rewrite's."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from raytst.networks.batch import Batch, pad
from raytst.training.examples import Examples

IGNORED = -100  # a label at padding


@dataclass(frozen=True)
class PairBatch(Batch):
    """`ids` are the prompts."""

    labels: Tensor = field(kw_only=True)  # [batch, time]


class PairExamples(Examples):
    @property
    def sort_keys(self) -> np.ndarray:
        """Both sides are padded. So: by bands of prompts, and up and down the rewrites in turn."""
        band, rewrites = self.offsets // 2, self.lengths - self.offsets
        keys: np.ndarray = band * 2 * rewrites.max() + np.where(band % 2, -rewrites, rewrites)
        return keys

    def batch(self, rows: np.ndarray) -> PairBatch:
        middles = self.starts[rows] + self.offsets[rows]
        prompts = [self.ids[a:b].tolist() for a, b in zip(self.starts[rows], middles, strict=True)]
        ends = zip(middles, self.starts[rows + 1], strict=True)
        labels = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(self.ids[a:b], dtype=torch.long) for a, b in ends], True, IGNORED
        )
        lengths = torch.from_numpy(self.offsets[rows]).long()
        styles = torch.from_numpy(self.styles[rows]).long()
        return PairBatch(pad(prompts, np.int64), lengths, 0 * lengths, styles, labels=labels)
