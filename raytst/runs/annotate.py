"""Add each token's attribution, and the method's mark on it, to shards of token ids."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raytst.evaluation.judges import load_classifier
from raytst.methods import method_named
from raytst.methods.settings import Settings
from raytst.networks.attribution import attribute
from raytst.networks.batch import Batch
from raytst.networks.products import for_inference
from raytst.runs.shards import as_lists, read_shard, shards_of, write_shard
from raytst.storage import Location
from raytst.training.examples import Examples

_BATCH_TOKENS = 4096


class Annotator:
    """The body of a Ray Data actor. It loads its classifier once, onto a GPU if it has one."""

    def __init__(self, method: str, settings: Settings, marker: Location, device: str) -> None:
        self.method, self.settings, self.device = method, settings, torch.device(device)
        self.classifier = for_inference(load_classifier(marker).to(self.device))
        self.attribution = method_named(method).attribution(settings)

    def __call__(self, table: pa.Table) -> pa.Table:
        scores = per_token(
            table, lambda batch: attribute(self.classifier, batch.to(self.device), self.attribution)
        )
        return with_marks(table.append_column("scores", scores), self.method, self.settings)


def with_marks(table: pa.Table, method: str, settings: Settings) -> pa.Table:
    def mark(batch: Batch) -> Tensor:
        assert batch.style_mask is not None
        return method_named(method).style_mask(settings, batch.style_mask, batch.text)

    marks = per_token(table.rename_columns({"scores": "marks"}), mark)
    return table.append_column("marks", marks)


def mark_again(
    source: Location, folder: Location, method: str, settings: Settings
) -> dict[str, Any]:
    """Apply a new threshold or temperature to stored attributions, which needs no classifier."""
    for file in shards_of(source):
        table = read_shard(file).drop_columns(["marks"])
        write_shard(with_marks(table, method, settings), folder / file.name)
    return {}


@torch.no_grad()
def per_token(table: pa.Table, compute: Callable[[Batch], Tensor]) -> pa.ListArray:
    """Run over rows of equal length, so that nothing is padded, and return the table's order."""
    examples = Examples.from_table(table)
    lengths = examples.lengths
    values = np.zeros(len(examples.ids), np.float32)
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for rows in np.array_split(same, -(-len(same) * length // _BATCH_TOKENS)):
            values[examples.positions(rows)[0]] = compute(examples.batch(rows)).cpu().numpy()
    return as_lists(values, lengths)
