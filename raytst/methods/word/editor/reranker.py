"""A pretrained encoder that scores the best candidates: their style, and the errors in them."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, embedding

from raytst.methods.word.editor.infiller import Infiller, spliced
from raytst.networks.batch import Batch, within
from raytst.networks.layers import masked_softmax
from raytst.networks.pretrained import PretrainedEncoder
from raytst.text.vocabulary import Vocabulary
from raytst.training.phase import Loss

_CORRUPTED = 0.4  # share of the training rows that get a random edit
_DELETIONS, _INSERTIONS = 0.3, 0.2  # shares of those edits; the rest replace
_TWO_WORDS = 0.3  # chance that a deletion or a replacement takes two words
_ATTENTION_WEIGHT, _ERROR_WEIGHT = 0.2, 0.3  # of those losses
# These two are parts of the network, which stored weights rely on.
_ERROR_PRIOR = -3  # log-odds
_HEAD_SPEED = 4.0  # the heads start from nothing, so they learn faster than the encoder


class RerankerOutput(NamedTuple):
    logits: Tensor  # [batch, styles]
    energies: Tensor  # [batch, time], the attention before its softmax
    errors: Tensor  # [batch, time + 1], the log-odds that a word is, or follows, a bad edit


class Reranker(nn.Module):
    def __init__(self, folder: Path, vocabulary: Vocabulary, styles: int) -> None:
        super().__init__()
        self.encoder = PretrainedEncoder(folder, vocabulary)
        self.heads = nn.Linear(self.encoder.width, styles + 2)
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, vectors: Tensor, lengths: Tensor) -> RerankerOutput:
        outputs = _HEAD_SPEED * self.heads(self.encoder(vectors, lengths)).float()
        energies, votes = outputs[:, :-1, 0], outputs[:, :-1, 2:]
        attention = masked_softmax(energies, within(lengths, vectors.size(1)))
        return RerankerOutput(
            (attention[..., None] * votes).sum(1), energies, outputs[..., 1] + _ERROR_PRIOR
        )

    def losses(
        self, infiller: Infiller, banned: Tensor, salience: Tensor, balance: Tensor, batch: Batch
    ) -> dict[str, Loss]:
        ids, lengths, edited = _corrupt(infiller, banned, batch)
        output = self(embedding(ids, self.encoder.vectors), lengths)
        clean, real = ~edited.any(1), within(lengths + 1, ids.size(1) + 1)
        style = cross_entropy(output.logits, batch.styles, balance, reduction="none")
        errors = binary_cross_entropy_with_logits(output.errors, edited.float(), reduction="none")
        # Unless it is steered, attention settles on any token, since every state sees the sentence.
        text = within(lengths, ids.size(1)) & ~within(batch.offsets, ids.size(1))
        wanted = masked_softmax(2 * salience[batch.styles[:, None], ids], text)
        attention = output.energies.masked_fill(~text, -1e9).log_softmax(-1)
        return {
            "style": Loss((style * clean).sum(), clean.sum()),
            "attention": Loss(-(wanted * attention).sum(), len(batch), _ATTENTION_WEIGHT),
            "oddness": Loss((errors * real).sum(), len(batch), _ERROR_WEIGHT),
        }


@torch.no_grad()
def _corrupt(infiller: Infiller, banned: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """In some rows delete, insert or replace a word, as the infiller might. Mark the place."""
    kind, place, size, draw = torch.rand(4, len(batch), device=batch.ids.device)
    room = batch.lengths - batch.offsets
    start = batch.offsets + (place * room).long()
    count = ((kind < 1 - _DELETIONS) | (room < 3)).long()
    end = (start + (kind > _INSERTIONS) * (1 + (size < _TWO_WORDS))).minimum(batch.lengths)
    left, right = infiller.sides(batch.ids, batch.lengths, batch.styles)
    rows = torch.arange(len(batch), device=start.device)
    logits = infiller.logits(left[rows, start], right[rows, end], batch.styles).float() + banned
    word = (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)
    corrupted = (draw < _CORRUPTED) & ((word != batch.ids[rows, start]) | (count == 0))
    count, end = count * corrupted, torch.where(corrupted, end, start)
    ids, lengths = spliced(batch.ids, batch.lengths, start, end, word[:, None], count)
    places = torch.arange(ids.size(1) + 1, device=ids.device)
    return ids, lengths, (places == start[:, None]) & corrupted[:, None]
