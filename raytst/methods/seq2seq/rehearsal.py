"""Pairs that a model keeps, so that going on from it does not undo what it has learnt.

Trained on corrections alone, a generator applies them to everything.
"""

import json
import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

FILE = "rehearsal.json"
COLUMNS = pa.schema({"style": pa.int8(), "offset": pa.int32(), "ids": pa.list_(pa.int32())})


def read(files: Mapping[str, bytes]) -> pa.Table:
    return pa.Table.from_pylist(json.loads(files.get(FILE, "[]")), COLUMNS)


def kept(new: pa.Table, earlier: pa.Table, count: int) -> dict[str, bytes]:
    """The new pairs get half of the room, and any that the earlier do not need."""
    ours = _sample(new, max(count // 2, count - len(earlier)))
    rows = pa.concat_tables([ours, _sample(earlier, count - len(ours))]).to_pylist()
    return {FILE: json.dumps(rows, separators=(",", ":")).encode()} if rows else {}


def mixed(new: pa.Table, earlier: pa.Table, epochs: float) -> pa.Table:
    """One pass: the new pairs for their epochs, and each of the earlier once."""
    count = math.ceil(epochs * len(new))
    order = np.resize(np.random.default_rng(0).permutation(len(new)), count)
    return pa.concat_tables([new.take(order), earlier])


def _sample(table: pa.Table, count: int) -> pa.Table:
    return table.take(np.random.default_rng(0).permutation(len(table))[:count])
