"""Train the judge's adapter on the ratings, with the one loop. This runs on Ray's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from raytst.networks import lora
from raytst.networks.batch import Batch
from raytst.quality.network import JudgeNetwork
from raytst.quality.profile import Profile
from raytst.quality.ratings import UNKNOWN, Rating, of_corpus, ratings
from raytst.quality.shipped import base_weights
from raytst.storage import Location
from raytst.training.examples import Examples
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Loss, Phase
from raytst.training.progress import ProgressFile

_RANK, _SCALE, _BATCH, _LEARNING_RATE = 32, 2.0, 32, 6e-4
# Both were chosen on ratings of `english` on real dev text. There, 51% of the sentences pass, and
# 86% of those are usable. A threshold of 0.6 gives 62% and 82%, and one of 0.9 gives 29% and 94%.
_THRESHOLD, _SETTLED = 0.75, 0.995
_REVERSING = ("positive", "negative")  # their rewrites keep the meaning only under their names
_UNNAMED_STYLE = 25  # one case in so many is read without its style, as `assess` may be asked to


@dataclass(frozen=True)
class JudgeJob:
    """Its folder gets a checkpoint, and at last `judge`, with the adapter and the profile."""

    base: Location
    folder: Location
    epochs: float = 2.0
    start: Location | None = None  # the folder of an adapter to go on from

    @property
    def done(self) -> bool:
        return (self.folder / "judge").exists()

    def run(self, device: torch.device, report: Callable[[dict[str, Any], bool], None]) -> None:
        torch.manual_seed(0)
        with self.base.local() as base:
            network = _trainable(base)
        if self.start:
            with self.start.local() as start:
                _start_from(network, lora.resumable(start, _RANK))
        network.to(device)
        train = [rating for rating in (*ratings(), *of_corpus()) if rating.split == "train"]
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        steps = max(1, round(self.epochs * len(train) / _BATCH))
        phase = Phase("judge", partial(_losses, network), trained, steps, _BATCH, _LEARNING_RATE, 0)
        hooks = Hooks(progress=ProgressFile(self.folder, [phase]), report=report)
        checkpoint = self.folder / "checkpoint.safetensors"
        loop = Loop(network, _examples(network, train), 0, hooks, checkpoint, checkpoint_every=60)
        loop.fit([phase])
        if loop.rank == 0 and not self.done:
            with (self.folder / "judge").staged() as draft:
                draft.mkdir()
                _save(network, draft)


def _trainable(base: Path) -> JudgeNetwork:
    network = JudgeNetwork(base)
    network.load_state_dict(base_weights(base), strict=False)
    lora.add_adapters(network, _RANK, _SCALE, skip=network.heads)
    network.heads.requires_grad_(True)
    network.marks.requires_grad_(True)
    return network


def _start_from(network: JudgeNetwork, adapter: dict[str, torch.Tensor]) -> None:
    network.load_state_dict(lora.merged(network.state_dict(), adapter), strict=False)
    lora.unmerge(network, adapter)


def _examples(network: JudgeNetwork, train: Sequence[Rating]) -> Examples:
    """`styles` holds the labels, and `style_mask` the marks of changed tokens."""
    train = [
        r._replace(case=r.case._replace(to=None), labels=(UNKNOWN, *r.labels[1:3], UNKNOWN))
        if not row % _UNNAMED_STYLE and r.labels[1] != UNKNOWN and r.case.to not in _REVERSING
        else r
        for row, r in enumerate(train)
    ]
    rows = [network.encode(rating.case) for rating in train]
    examples = Examples.of([row.ids for row in rows], [0] * len(rows))
    marks = np.concatenate([row.marks for row in rows])
    return replace(examples, styles=np.array([r.labels for r in train]), style_mask=marks)


def _losses(network: JudgeNetwork, batch: Batch) -> dict[str, Loss]:
    """Each head's cross-entropy, and that of usable, which is the product of the first three."""
    assert batch.style_mask is not None
    if lora.autocasts_to_bfloat16(batch.ids.device):
        lora.freeze_in_bfloat16(network)
    logits = network.heads(network.features(batch.ids, batch.real, batch.style_mask)).float()
    labels, known = batch.styles.float(), batch.styles != UNKNOWN
    heads = binary_cross_entropy_with_logits(logits, labels, reduction="none")
    usable = logsigmoid(logits[:, :3]).sum(1).clamp(max=-1e-6)
    is_rated, is_usable = known[:, :3].all(1), (batch.styles[:, :3] == 1).all(1)
    product = -torch.where(is_usable, usable, torch.log(-torch.expm1(usable)))
    return {
        "heads": Loss((heads * known).sum(), len(batch)),
        "usable": Loss((product * is_rated).sum(), len(batch)),
    }


def _save(network: JudgeNetwork, folder: Path) -> None:
    own = {
        name: parameter.detach().cpu()
        for name, parameter in network.named_parameters()
        if name.startswith(("heads", "marks"))
    }
    lora.save_adapter(lora.adapter_of(network) | own, folder)
    Profile(_THRESHOLD, _SETTLED).save(folder)
