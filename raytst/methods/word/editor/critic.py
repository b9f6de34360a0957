"""A pretrained encoder that judges a sentence's style, where it lies, and what reads oddly."""

from collections.abc import Mapping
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

_SPOILT = 0.4  # share of the training rows that get a careless edit
_HEAD_SPEED = 4.0  # the heads start from nothing, so they learn faster than the encoder


class Opinion(NamedTuple):
    logits: Tensor  # [batch, styles]
    energies: Tensor  # [batch, time], the attention before its softmax
    oddness: Tensor  # [batch, time + 1], the log-odds that a word is, or follows, an edit


class Critic(nn.Module):
    def __init__(self, files: Mapping[str, bytes], vocabulary: Vocabulary, styles: int) -> None:
        super().__init__()
        self.encoder = PretrainedEncoder(files, vocabulary)
        self.heads = nn.Linear(self.encoder.width, styles + 2)
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Opinion:
        outputs = _HEAD_SPEED * self.heads(self.encoder(vectors, lengths)).float()
        energies, votes = outputs[:, :-1, 0], outputs[:, :-1, 2:]
        attention = masked_softmax(energies, within(lengths, vectors.size(1)))
        return Opinion((attention[..., None] * votes).sum(1), energies, outputs[..., 1] - 3)

    def losses(
        self, infiller: Infiller, banned: Tensor, lean: Tensor, balance: Tensor, batch: Batch
    ) -> dict[str, Loss]:
        ids, lengths, odd = _spoil(infiller, banned, batch)
        opinion = self(embedding(ids, self.encoder.vectors), lengths)
        clean, real = ~odd.any(1), within(lengths + 1, ids.size(1) + 1)
        style = cross_entropy(opinion.logits, batch.styles, balance, reduction="none")
        oddness = binary_cross_entropy_with_logits(opinion.oddness, odd.float(), reduction="none")
        # Left to itself, attention settles on any token, since every state knows the sentence.
        text = within(lengths, ids.size(1)) & ~within(batch.offsets, ids.size(1))
        wanted = masked_softmax(2 * lean[batch.styles[:, None], ids], text)
        attention = opinion.energies.masked_fill(~text, -1e9).log_softmax(-1)
        return {
            "style": Loss((style * clean).sum(), clean.sum()),
            "attention": Loss(-(wanted * attention).sum(), len(batch), 0.2),
            "oddness": Loss((oddness * real).sum(), len(batch), 0.3),
        }


@torch.no_grad()
def _spoil(infiller: Infiller, banned: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """In some rows delete, insert or replace a word, as the infiller might. Mark the place."""
    kind, place, size, chance = torch.rand(4, len(batch), device=batch.ids.device)
    room = batch.lengths - batch.offsets
    start = batch.offsets + (place * room).long()
    count = ((kind < 0.7) | (room < 3)).long()
    end = (start + (kind > 0.2) * (1 + (size < 0.3))).minimum(batch.lengths)
    left, right = infiller.sides(batch.ids, batch.lengths, batch.styles)
    rows = torch.arange(len(batch), device=start.device)
    logits = infiller.logits(left[rows, start], right[rows, end], batch.styles).float() + banned
    word = (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)
    spoilt = (chance < _SPOILT) & ((word != batch.ids[rows, start]) | (count == 0))
    count, end = count * spoilt, torch.where(spoilt, end, start)
    ids, lengths = spliced(batch.ids, batch.lengths, start, end, word[:, None], count)
    places = torch.arange(ids.size(1) + 1, device=ids.device)
    return ids, lengths, (places == start[:, None]) & spoilt[:, None]
