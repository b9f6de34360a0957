"""Training pairs in memory: each row is a prompt's ids, and then its rewrite's."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raytst.networks.batch import Batch, pad, within
from raytst.training.examples import Examples

IGNORED = -100  # a label at padding


@dataclass(frozen=True)
class PairBatch(Batch):
    """`ids` are the prompts. The last rows repeat the prompts that have a rejected rewrite."""

    labels: Tensor = field(kw_only=True)  # [batch, time]
    chosen: Tensor = field(kw_only=True)  # [rejected]: the row of each one's chosen rewrite


@dataclass(frozen=True)
class PairExamples(Examples):
    rejected: dict[int, list[int]] = field(default_factory=dict)  # by row

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        rejected = {row: ids for row, ids in enumerate(table["rejected"].to_pylist()) if ids}
        return replace(super().from_table(table), rejected=rejected)

    @property
    def sort_keys(self) -> np.ndarray:
        """Both sides are padded, so sort by bands of prompt length, and within those by rewrite."""
        band, rewrites = self.offsets // 2, self.lengths - self.offsets
        keys: np.ndarray = band * 2 * rewrites.max() + np.where(band % 2, -rewrites, rewrites)
        return keys

    def batch(self, rows: np.ndarray) -> PairBatch:
        chosen = [place for place, row in enumerate(rows) if row in self.rejected]
        whole = [self.ids[self.starts[row] : self.starts[row + 1]].tolist() for row in rows]
        prompts = [ids[:offset] for ids, offset in zip(whole, self.offsets[rows], strict=True)]
        rewrites = [ids[offset:] for ids, offset in zip(whole, self.offsets[rows], strict=True)]
        prompts += [prompts[place] for place in chosen]
        rewrites += [self.rejected[rows[place]] for place in chosen]
        labels = pad(rewrites, np.int64)
        real = within(torch.tensor([len(ids) for ids in rewrites]), labels.size(1))
        batch = Batch.of(prompts)
        return PairBatch(
            *(batch.ids, batch.lengths, batch.offsets, batch.styles),
            labels=labels.where(real, IGNORED),
            chosen=torch.tensor(chosen, dtype=torch.long),
        )
