"""Rehearsal: a run keeps some of its pairs, so that going on from it does not undo them.

Trained on corrections alone, a generator applies them to everything. The pairs stay in the run,
and never in the model folder, which is made to be shared.
"""

import math

import numpy as np
import pyarrow as pa

from raytst import english
from raytst.methods.generative.pairs import ENCODED, encoded
from raytst.methods.generative.prompts import Prompter
from raytst.storage import Location

FILE = "rehearsal.json"


def read(file: Location) -> pa.Table:
    return pa.Table.from_pylist(file.read_json() if file.exists() else [], ENCODED)


def of_english(targets: list[str], prompter: Prompter, count: int) -> pa.Table:
    """A sample of the pairs into `targets` that `english` learnt from."""
    pairs = [pair for pair in english.pairs() if pair["to"] in targets]
    chosen = (pairs[row] for row in np.random.default_rng(0).permutation(len(pairs))[:count])
    rows = [{"style": 0} | encoded(p | {"text": p["source"]}, prompter) for p in chosen]
    return pa.Table.from_pylist(rows, ENCODED)


def to_keep(new: pa.Table, earlier: pa.Table, count: int) -> pa.Table:
    """The new pairs get half of the room, and any that the earlier ones do not need."""
    ours = sample(new, max(count // 2, count - len(earlier)))
    return pa.concat_tables([ours, sample(earlier, count - len(ours))])


def mixed(new: pa.Table, earlier: pa.Table, epochs: float) -> pa.Table:
    """The rows of one pass: the new pairs for their epochs, and each earlier pair once."""
    count = math.ceil(epochs * len(new))
    order = np.resize(np.random.default_rng(0).permutation(len(new)), count)
    return pa.concat_tables([new.take(order), earlier])


def sample(table: pa.Table, count: int) -> pa.Table:
    return table.take(np.random.default_rng(0).permutation(len(table))[:count])
