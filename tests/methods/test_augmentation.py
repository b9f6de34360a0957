"""Sources that are partly rewritten, for a small table of a new voice."""

import random

import pyarrow as pa
import pytest

from raytst.api import open_corpus
from raytst.methods.generative.augmentation import augmented, partly_rewritten
from raytst.runs.config import resolve
from raytst.runs.fitting import read_history
from raytst.storage import Location
from tests import toy_pairs
from tests.toy_pairs import PAIRS, QUICK, write_table

SOURCE = "Your parcel was dispatched and arrives on Monday"
REWRITE = "Good news, your parcel was sent and comes on Monday !"


def test_only_replacements_after_the_opening_are_made():
    found = {partly_rewritten(SOURCE, REWRITE, random.Random(seed)) for seed in range(50)}
    assert found == {
        f"Your parcel was {one} and {other} on Monday"
        for one in ("dispatched", "sent")
        for other in ("arrives", "comes")
    }


@pytest.mark.parametrize("share", [0.6, 1])
def test_every_pair_is_learnt_as_it_is_and_no_rewrite_changes(share):
    rows = [{"text": f"{SOURCE} {n}", "rewrite": f"{REWRITE} {n}"} for n in range(10)]
    found = augmented(pa.Table.from_pylist(rows), 5, share).to_pylist()
    assert sorted(row["rewrite"] for row in found) == sorted(5 * [row["rewrite"] for row in rows])
    assert all(row in found for row in rows)
    assert 20 < sum(row not in rows for row in found) <= 50 * share


@pytest.mark.parametrize(
    ("to", "count", "share"), [("sunny", 200, 0.6), ("polite", 200, 0), ("sunny", 900, 0)]
)
def test_it_is_the_default_for_few_pairs_of_a_style_that_english_lacks(tmp_path, to, count, share):
    rows = [(f"{SOURCE} {n}", f"{REWRITE} {n}", to) for n in range(count)]
    corpus = open_corpus(write_table(tmp_path / "p.csv", rows, ("source", "rewrite", "to")))
    assert resolve(None, None, None, {}, corpus, {})[1].augmented == share


def test_it_adds_no_steps(base, tmp_path):
    file = write_table(tmp_path / "p.csv", PAIRS[:40])
    settings = QUICK | {"base": base, "epochs": 3, "dev_rows": 2, "beams": 1, "learn_all": True}

    def last_record(share):
        own = settings | {"augmented": share}
        run = toy_pairs.train(file, tmp_path / str(share), own, pairs="rude,polite")
        return read_history(Location.of(run))[-1]

    plain, partly = last_record(0), last_record(0.6)
    assert plain["steps"] == partly["steps"]
    assert plain["losses"] != partly["losses"]
