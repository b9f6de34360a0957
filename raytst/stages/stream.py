"""Training rows that are too many to hold: each rank reads its own, a window at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from raytst.stages import shards
from raytst.storage import Location
from raytst.training.examples import POOL, Examples, Share

_WINDOW = 200_000  # rows that a rank holds
_BANDS = 16  # stretches of the corpus that each window draws on, since files come sorted by style


@dataclass(frozen=True)
class Stream:
    """The rows of a folder of shards that hold only training rows.

    The rows are cut into blocks of equal size. An epoch deals one block of each band to each window
    of each rank, so all ranks have as many rows, and no two have the same.
    """

    folder: Location
    examples_of: Callable[[pa.Table], Examples] = Examples.from_table

    @cached_property
    def _files(self) -> list[Location]:
        return shards.shards_of(self.folder)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *map(shards.count_rows, self._files)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def fits(self) -> bool:
        """Whether every rank can hold all rows."""
        return len(self) <= shards.MOST_ROWS

    def shares(
        self, batch_size: int, seed: Sequence[int], rank: int, world: int, start: int
    ) -> Iterator[Share]:
        windows = math.ceil(len(self) / (world * _WINDOW))  # of a rank, in an epoch
        steps = max(1, len(self) // (windows * batch_size))  # of a window
        first, skipped = divmod(start, steps)
        for number in itertools.count(first):
            epoch, window = divmod(number, windows)
            blocks = self._blocks([*seed, epoch], window * world + rank, windows * world)
            examples = self.examples_of(pa.concat_tables(blocks))
            for rows in _batches(examples, steps, [*seed, epoch, window], rank)[skipped:]:
                yield Share(examples, rows)
            skipped = 0

    def _blocks(self, seed: Sequence[int], window: int, windows: int) -> Iterator[pa.Table]:
        random, starts = np.random.default_rng(seed), self._starts
        for band in range(_BANDS):
            block = band * windows + int(random.permutation(windows)[window])
            low, high = (len(self) * edge // (_BANDS * windows) for edge in (block, block + 1))
            for file in np.flatnonzero((starts[:-1] < high) & (starts[1:] > low)):
                rows = np.arange(max(low, starts[file]), min(high, starts[file + 1]))
                yield shards.read_shard(self._files[file]).take(rows - starts[file])


def _batches(examples: Examples, count: int, seed: Sequence[int], rank: int) -> list[np.ndarray]:
    """Batches of similar length, in the same order on all ranks, so that no rank waits."""
    keys, batches = examples.sort_keys, list[np.ndarray]()
    drawn = np.array_split(
        np.random.default_rng([*seed, 1, rank]).permutation(len(examples)), count
    )
    for start in range(0, count, POOL):
        pool = np.concatenate(parts := drawn[start : start + POOL])
        batches += np.array_split(pool[np.argsort(keys[pool], kind="stable")], len(parts))
    return [batches[index] for index in np.random.default_rng([*seed, 2]).permutation(count)]
