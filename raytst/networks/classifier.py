"""The attention classifier of both papers.

With an LSTM and a conicity weight it is SA-MLM's Diversity-LSTM (A.6). With a BiGRU it is
RACoLN's style marker and style classifier (eq. 1-4).
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from raytst.networks.batch import Batch, by_length, within
from raytst.networks.layers import Recurrent, masked_softmax
from raytst.storage import Location


@dataclass(frozen=True)
class ClassifierSpec:
    """Everything that determines a trained classifier, besides its data."""

    cell: Literal["lstm", "gru"]
    bidirectional: bool
    width: int
    seed: int
    embedding: int = 128
    attention: int = 100
    lambda_con: float = 0.0
    two_sided: bool = False  # train again, steered by counts, if its attention misses a style
    epochs: float | None = None  # None scales with the corpus


class ClassifierOutput(NamedTuple):
    logits: Tensor  # [batch, styles]
    energies: Tensor  # [batch, time], the attention before its softmax
    states: Tensor  # [batch, time, width]


class Classifier(nn.Module):
    def __init__(self, spec: ClassifierSpec, words: int, styles: int) -> None:
        super().__init__()
        width = spec.width * (1 + spec.bidirectional)
        self.spec = spec
        self.embedding = nn.Embedding(words, spec.embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.recurrent = Recurrent(spec.cell, spec.embedding, spec.width, spec.bidirectional)
        self.project = nn.Linear(width, spec.attention)
        self.query = nn.Linear(spec.attention, 1, bias=False)
        self.output = nn.Linear(width, styles)

    def forward(self, ids: Tensor, lengths: Tensor) -> ClassifierOutput:
        return self.read(self.embedding(ids), lengths)

    def read(self, embedded: Tensor, lengths: Tensor) -> ClassifierOutput:
        """Classify embeddings, which may be mixtures of words."""
        states = self.recurrent(embedded, lengths)
        energies = self.query(torch.tanh(self.project(states))).squeeze(-1)
        attention = masked_softmax(energies, within(lengths, states.size(1)))
        sentence = (attention[..., None] * states).sum(1)  # [batch, width]
        return ClassifierOutput(self.output(sentence).float(), energies.float(), states)

    @torch.no_grad()
    def probabilities(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """[rows, styles], on the CPU."""
        result = torch.empty(len(rows), self.output.out_features)
        for group in by_length([len(row) for row in rows]):
            batch = Batch.of([rows[row] for row in group]).to(self.output.weight.device)
            result[group] = self(batch.ids, batch.lengths).logits.softmax(-1).cpu()
        return result

    def save(self, folder: Location, dev: dict[str, float]) -> None:
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()}
        (folder / "classifier.safetensors").write_bytes(safetensors.torch.save(weights))
        size = [self.embedding.num_embeddings, self.output.out_features]
        (folder / "classifier.json").write_json(
            {"spec": asdict(self.spec), "size": size, "dev": dev}
        )

    @classmethod
    def load(cls, folder: Location) -> "Classifier":
        card = (folder / "classifier.json").read_json()
        model = cls(ClassifierSpec(**card["spec"]), *card["size"])
        model.load_state_dict(
            safetensors.torch.load((folder / "classifier.safetensors").read_bytes())
        )
        return model.eval().requires_grad_(False)


def conicity(states: Tensor, lengths: Tensor) -> Tensor:
    """The mean cosine between each state of a sentence and their mean (SA-MLM, A.6)."""
    real = within(lengths, states.size(1))
    mean = (states * real[..., None]).sum(1, keepdim=True) / lengths[:, None, None]
    alignment = torch.cosine_similarity(states.float(), mean.float(), dim=-1)  # [batch, time]
    return (alignment * real).sum(1) / lengths
