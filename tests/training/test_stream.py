import itertools
from collections import Counter
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from raytst.stages import shards, stream
from raytst.stages.stream import Stream
from raytst.storage import Location

ROWS, WINDOW, BATCH = 8000, 500, 80


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(stream, "_WINDOW", WINDOW)
    monkeypatch.setattr(shards, "MOST_ROWS", 1000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sorted by style, in uneven shards. A row's ids are its number. One style has one row."""
    folder, random = Location.of(tmp_path_factory.mktemp("shards")), np.random.default_rng(0)
    edges = [0, *sorted(random.integers(0, ROWS, 150)), ROWS]
    for number, (low, high) in enumerate(itertools.pairwise([*edges, ROWS])):
        rows = np.arange(low, high)
        columns = {
            "row": rows,
            "ids": pa.array([[row] * (1 + row % 9) for row in rows], pa.list_(pa.int32())),
            "style": np.where(rows == 4321, 2, rows >= ROWS // 4),
            **dict.fromkeys(("offset", "split"), 0 * rows),
        }
        shards.write_shard(pa.table(columns), folder / f"{number:04}.parquet")
    return folder


def steps(folder, rank, world, start=0, count=ROWS // BATCH):
    shares = itertools.islice(Stream(folder).shares(BATCH, [0], rank, world, start), count)
    return [share.examples.batch(share.rows) for share in shares]


def numbers(batches):
    return [batch.ids[:, 0].tolist() for batch in batches]


@pytest.mark.parametrize("world", [1, 3, 8])
def test_the_ranks_see_every_row_once_an_epoch_in_equal_steps(folder, world):
    windows = -(-ROWS // (world * WINDOW))
    count = windows * (ROWS // (windows * BATCH))
    epochs = [
        [numbers(steps(folder, rank, world, start, count)) for rank in range(world)]
        for start in (0, count)
    ]
    for epoch in epochs:
        assert sorted(row for rank in epoch for batch in rank for row in batch) == [*range(ROWS)]
        assert np.ptp([len(batch) for rank in epoch for batch in rank]) <= 2
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("start", [1, 25, 60, 99, 130])
def test_a_stream_resumes_exactly(folder, start):
    assert (
        numbers(steps(folder, 1, 4, start, 30)) == numbers(steps(folder, 1, 4, 0, 160))[start:][:30]
    )


def test_a_rank_holds_one_window_of_every_style_and_reads_few_shards(folder):
    with mock.patch.object(shards, "read_shard", wraps=shards.read_shard) as read:
        share = next(Stream(folder).shares(BATCH, [0], 5, 8, 0))
    assert len(share.examples) <= WINDOW + 16
    assert np.mean(share.examples.styles == 0) == pytest.approx(0.25, abs=0.01)
    assert read.call_count < 40


def test_the_ranks_take_batches_of_like_length_together(folder):
    lengths = [[batch.lengths.max() for batch in steps(folder, rank, 2)] for rank in (0, 1)]
    assert np.corrcoef(lengths)[0, 1] > 0.9


def test_a_sample_is_bounded_and_loses_no_style(folder):
    sizes = Counter(shards.read_sample(folder)["style"].to_pylist())
    assert 1000 <= sizes.total() < 1100
    assert (sizes[2], sizes[1] / sizes[0]) == (1, pytest.approx(3, abs=0.3))
