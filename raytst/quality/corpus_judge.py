"""The judge that learns the corpus: which styles a sentence holds, and which words are faults."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from raytst.networks.batch import Batch
from raytst.quality.judges import Entailment
from raytst.quality.reading import Words, in_batches, pieces_of
from raytst.quality.spoiling import UNKNOWN, Spoiler
from raytst.training.examples import Examples
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Loss, Phase

_BATCH, _MOST_STEPS, _MOST_EPOCHS = 32, 400, 10
_LEARNING_RATE = 1.5e-4
_FAULT_WEIGHT = 5.0  # since about one word in twenty is a fault


class Reading(NamedTuple):
    styles: np.ndarray  # [styles]: the log-odds that some part is in each
    faults: np.ndarray  # [words]: the log-odds that each is a fault


class CorpusJudge(nn.Module):
    """A copy of a pretrained encoder with two heads. It shares that encoder's embeddings."""

    def __init__(self, base: Entailment, styles: int) -> None:
        super().__init__()
        encoder = base.network.base_model
        table = encoder.get_input_embeddings()
        self.encoder = copy.deepcopy(encoder, {id(table): table}).requires_grad_(True)
        table.requires_grad_(False)
        self.style_head = nn.Linear(encoder.config.hidden_size, styles)
        self.fault_head = nn.Linear(encoder.config.hidden_size, 1)
        self._tokenizer, self._ends = base.tokenizer, base.ends

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, styles] and [batch, time]."""
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.style_head(mean).float(), self.fault_head(states)[..., 0].float()

    def read(self, texts: Sequence[Words]) -> list[Reading]:
        pieces = [pieces_of(self._tokenizer, words) for words in texts]
        outputs = in_batches(
            lambda *batch: zip(*(part.cpu().numpy() for part in self(*batch)), strict=True),
            [self._framed(each.ids) for each in pieces],
            self.fault_head.weight.device,
        )
        readings = []
        for words, each, (styles, faults) in zip(texts, pieces, outputs, strict=True):
            worst = np.full(len(words), faults.min())
            np.maximum.at(worst, np.array(each.words, int), faults[1 : len(each.ids) + 1])
            readings.append(Reading(styles, worst))
        return readings

    def learn(self, spoiler: Spoiler, rows: int, progress: Callable[[str, int, int], None]) -> None:
        steps = min(_MOST_STEPS, math.ceil(_MOST_EPOCHS * rows / _BATCH))
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        phase = Phase(
            "adapting the judge", self._losses, trainable, steps, _BATCH, _LEARNING_RATE, 0
        )
        examples = self._examples(spoiler, steps * _BATCH)
        Loop(self, examples, 0, Hooks(progress=progress)).fit([phase])

    def save(self) -> bytes:
        """What it has learnt, in half precision."""
        learnt = {n: p.detach().cpu().half() for n, p in self.named_parameters() if p.requires_grad}
        return safetensors.torch.save(learnt)

    def restore(self, data: bytes) -> Self:
        self.load_state_dict(safetensors.torch.load(data), strict=False)
        return self.requires_grad_(False)

    def _framed(self, ids: list[int]) -> list[int]:
        return [self._ends[0], *ids, self._ends[1]]

    def _examples(self, spoiler: Spoiler, count: int) -> Examples:
        rows, faults, styles = [], [], []
        for example in (spoiler.example() for _ in range(count)):
            pieces = pieces_of(self._tokenizer, example.words)
            rows.append(self._framed(pieces.ids))
            faults += [UNKNOWN, *(example.faults[word] for word in pieces.words), UNKNOWN]
            styles.append(example.styles)
        examples = Examples.of(rows, [0] * count)
        return replace(examples, styles=np.array(styles), style_mask=np.array(faults, np.float32))

    def _losses(self, batch: Batch) -> dict[str, Loss]:
        def loss(logits: Tensor, labels: Tensor, known: Tensor, weight: float = 1) -> Loss:
            each = binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
            return Loss((each * known).sum(), known.sum(), weight)

        marks = batch.style_mask
        assert marks is not None
        styles, faults = self(batch.ids, batch.real.long())
        return {
            "style": loss(styles, batch.styles, batch.styles != UNKNOWN),
            "faults": loss(faults, marks, batch.real & (marks != UNKNOWN), _FAULT_WEIGHT),
        }
