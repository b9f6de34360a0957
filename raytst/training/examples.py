"""Training sentences as flat arrays, and the order in which they are seen."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import torch

from raytst.networks.batch import Batch

POOL = 50  # batches' worth of rows that are sorted by length together


class Share(NamedTuple):
    """One rank's rows of a step."""

    examples: "Examples"
    rows: np.ndarray


class TrainingSet(Protocol):
    def __len__(self) -> int: ...

    def shares(
        self, batch_size: int, seed: Sequence[int], rank: int, world: int, start: int
    ) -> Iterator[Share]:
        """An endless series from the step `start`. Over all ranks, an epoch has each row once."""


@dataclass(frozen=True)
class Examples:
    """Rows in memory, at about 8 bytes a token. Every rank holds them, and follows one plan."""

    ids: np.ndarray  # [tokens]
    starts: np.ndarray  # [rows + 1]
    offsets: np.ndarray  # [rows]
    styles: np.ndarray  # [rows]
    style_mask: np.ndarray | None = None  # [tokens]
    text_keys: np.ndarray | None = None  # [rows], equal for rows that come from the same text

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        def flat(name: str) -> np.ndarray:
            values: np.ndarray = table[name].combine_chunks().flatten().to_numpy()
            return values

        lengths = table["ids"].combine_chunks().value_lengths().to_numpy()
        return cls(
            ids=flat("ids"),
            starts=np.concatenate([[0], np.cumsum(lengths)]),
            offsets=table["offset"].to_numpy(),
            styles=table["style"].to_numpy(),
            style_mask=flat("marks") if "marks" in table.column_names else None,
            text_keys=table["text_key"].to_numpy() if "text_key" in table.column_names else None,
        )

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[int]], styles: Sequence[int], offsets: Sequence[int] = ()
    ) -> "Examples":
        columns = {"ids": rows, "style": styles, "offset": offsets or [0] * len(rows)}
        return cls.from_table(pa.table(columns))

    def __len__(self) -> int:
        return len(self.styles)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def sort_keys(self) -> np.ndarray:
        """Rows whose keys are close share a batch with little padding."""
        return self.lengths

    def rows(self) -> list[list[int]]:
        return [self.ids[a:b].tolist() for a, b in itertools.pairwise(self.starts)]

    def positions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the rows' tokens lie in the flat arrays, and which are real: [rows, time] each."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        steps = np.arange(lengths.max())
        real = steps < lengths[:, None]
        return (self.starts[rows, None] + steps) * real, real

    def batch(self, rows: np.ndarray) -> Batch:
        index, real = self.positions(rows)
        return Batch(
            ids=torch.from_numpy(self.ids[index] * real).long(),
            lengths=torch.from_numpy(real.sum(1)),
            offsets=torch.from_numpy(self.offsets[rows]).long(),
            styles=torch.from_numpy(self.styles[rows]).long(),
            style_mask=None
            if self.style_mask is None
            else torch.from_numpy(self.style_mask[index] * real),
        )

    def plan(self, batch_size: int, seed: Sequence[int]) -> Iterator[np.ndarray]:
        """Endless batches of row numbers, of similar length. Each epoch has every row once."""
        keys = self.sort_keys
        for epoch in itertools.count():
            random = np.random.default_rng([*seed, epoch])
            batches: list[np.ndarray] = []
            pools = max(1, len(self) // (batch_size * POOL))
            for pool in np.array_split(random.permutation(len(self)), pools):
                ordered = pool[np.argsort(keys[pool], kind="stable")]
                batches += np.array_split(ordered, max(1, len(pool) // batch_size))
            yield from (batches[index] for index in random.permutation(len(batches)))

    def shares(
        self, batch_size: int, seed: Sequence[int], rank: int, world: int, start: int
    ) -> Iterator[Share]:
        plan = itertools.islice(self.plan(batch_size, seed), start, None)
        return (Share(self, rows[rank::world]) for rows in plan)
