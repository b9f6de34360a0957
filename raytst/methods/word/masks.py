"""The stage that adds each token's attribution, and its style mask, to the token ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raytst.console import note
from raytst.errors import UserError
from raytst.networks.attribution import Attribution, attribute
from raytst.networks.batch import Batch
from raytst.networks.products import for_inference
from raytst.stages import shards
from raytst.stages.base import Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.helpers import TrainedClassifier
from raytst.storage import Location, digest
from raytst.training.examples import Examples

_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class StyleMasks(DriverStage):
    """Stored as the columns `scores` (attributions) and `marks` (style masks)."""

    marker: TrainedClassifier
    attribution: Attribution
    rule: Callable[[Tensor, Tensor], Tensor]  # from attributions, and where the text is, to masks
    rule_inputs: tuple[object, ...]  # the settings that the rule reads, for the stage's key
    split: str = "train"

    @property
    def key(self) -> str:
        return f"{self._attributions_key}-{digest(*self.rule_inputs)}"

    @property
    def _attributions_key(self) -> str:
        return f"marks-{digest(self.marker.key, self.attribution, self.split)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.marker]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        if len(self.marker.tokens.vocabulary(store).words) < 2:
            raise UserError(
                f"almost no word occurs in {self.marker.tokens.min_rows} different training rows. "
                "Add rows, or use --set min_rows=1 --set min_count=1, with which the model lists "
                "every word of the corpus."
            )
        if earlier := store.files_of_any(self._attributions_key):  # only λ_ε or τ is new
            files = shards.shards_of(earlier)
            if len(files) * shards.SHARD_ROWS > shards.MOST_ROWS:
                cluster.read(earlier).map(self._masked_again).write(folder)
            else:  # this takes less time than starting a task
                for file in files:
                    table = self._masked_again(shards.read_shard(file))
                    shards.write_shard(table, folder / file.name)
        else:
            note("Attributing and masking tokens")
            tokens = cluster.read(store.files(self.marker.tokens)).map(shards.only, self.split)
            tokens.feed(AttributionActor, self, store, folder)
        return {}

    def _masked_again(self, table: pa.Table) -> pa.Table:
        return self.with_masks(table.drop_columns(["marks"]))

    def with_masks(self, table: pa.Table) -> pa.Table:
        def mask(batch: Batch) -> Tensor:
            assert batch.style_mask is not None
            return self.rule(batch.style_mask, batch.text)

        # `Examples` puts the column `marks` into its batches, so attributions travel as that.
        masks = _per_token(table.rename_columns({"scores": "marks"}), mask)
        return table.append_column("marks", masks)


class AttributionActor:
    """It loads the marker once, onto a GPU if it has one."""

    def __init__(
        self, stage: StyleMasks, store: Store, folder: Location, device: Callable[[], str]
    ) -> None:
        self.stage, self.folder, self.device = stage, folder, torch.device(device())
        self.marker = for_inference(stage.marker.load(store).to(self.device))

    def __call__(self, table: pa.Table) -> pa.Table:
        """Writes its own shards. A retry has the same first row, and so replaces the file."""
        name = "{row:012}-{piece:06}.parquet".format(**table[:1].to_pylist()[0])
        shards.write_shard(self.masked(table), self.folder / name)
        return pa.table({"file": [name]})

    def masked(self, table: pa.Table) -> pa.Table:
        scores = _per_token(
            table, lambda b: attribute(self.marker, b.to(self.device), self.stage.attribution)
        )
        return self.stage.with_masks(table.append_column("scores", scores))


@torch.no_grad()
def _per_token(table: pa.Table, compute: Callable[[Batch], Tensor]) -> pa.ListArray:
    """Run over rows of equal length, so that nothing is padded, and return the table's order."""
    examples = Examples.from_table(table)
    lengths = examples.lengths
    values = np.zeros(len(examples.ids), np.float32)
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for rows in np.array_split(same, -(-len(same) * length // _BATCH_TOKENS)):
            values[examples.positions(rows)[0]] = compute(examples.batch(rows)).cpu().numpy()
    return shards.as_lists(values, lengths)
