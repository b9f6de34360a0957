"""A style-aware language model that can also fill a gap of any length, the empty one included.

One GRU reads from the left and another from the right. The next word of a gap is predicted from
the left one's state and the right one's at the gap's far side, and END closes the gap. So one pass
over a sentence serves all its gaps. With nothing in the right state's place, it is a plain
language model.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.batch import Batch, within
from raytst.networks.decoding import shifted
from raytst.networks.layers import dropout, reversed_rows, states_of
from raytst.networks.products import linear
from raytst.networks.words import token_losses
from raytst.text.vocabulary import BEGIN, END, UNKNOWN
from raytst.training.phase import Loss

_ONE_MORE = 0.6  # in training, the chance that a gap holds one more word
_AS_GAP = 0.6  # share of the boundaries that train filling, and not the language model


class Sides(NamedTuple):
    """What stands on either side of each boundary between tokens: [batch, time + 1, width]."""

    left: Tensor
    right: Tensor


class Infiller(nn.Module):
    def __init__(self, settings: EditorSettings, words: int, styles: int) -> None:
        super().__init__()
        width, self.dropout = settings.width, 0.0
        self.outputs = min(words, settings.output_words)
        self.words = nn.Embedding(words, settings.embedding)
        self.styles = nn.Embedding(styles, settings.embedding)
        for table in (self.words, self.styles):
            nn.init.normal_(table.weight, std=0.2)
        self.from_left = nn.GRU(settings.embedding, width, batch_first=True)
        self.from_right = nn.GRU(settings.embedding, width // 2, batch_first=True)
        self.mix_left, self.mix_right = nn.Linear(width, width), nn.Linear(width // 2, width)
        self.mix_style = nn.Embedding(styles, width)
        nn.init.normal_(self.mix_style.weight, std=0.2)
        self.project = nn.Linear(width, settings.embedding)
        self.bias = nn.Parameter(torch.zeros(self.outputs))

    def embed(self, ids: Tensor, styles: Tensor) -> Tensor:
        return self._drop(self.words(ids)) + self.styles(styles)[:, None]

    def left(self, ids: Tensor, styles: Tensor) -> Tensor:
        return states_of(self.from_left, self.embed(pad(ids, (1, 0), value=BEGIN), styles))

    def sides(self, ids: Tensor, lengths: Tensor, styles: Tensor) -> Sides:
        ended = reversed_rows(self.embed(shifted(ids, lengths)[1], styles), lengths + 1)
        right = reversed_rows(states_of(self.from_right, ended), lengths + 1)
        return Sides(self.left(ids, styles), self.mix_right(self._drop(right)))

    def advance(self, left: Tensor, words: Tensor, styles: Tensor) -> Tensor:
        return states_of(self.from_left, self.embed(words[:, None], styles), left)[:, 0]

    def logits(self, left: Tensor, right: Tensor | float, styles: Tensor) -> Tensor:
        return self.output(self.hidden(left, right, styles))

    def hidden(self, left: Tensor, right: Tensor | float, styles: Tensor) -> Tensor:
        mixed = self.mix_left(self._drop(left))
        mixed = mixed + self.mix_style(styles).to(mixed.dtype) + right
        hidden: Tensor = self.project(self._drop(mixed.relu()))
        return hidden

    def output(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self.words.weight[: self.outputs], self.bias)

    def classes(self, ids: Tensor) -> Tensor:
        """Rare words are all predicted as one."""
        return ids.masked_fill(ids >= self.outputs, UNKNOWN)

    def log_probabilities(self, left: Tensor, ids: Tensor, styles: Tensor) -> Tensor:
        """Of each of `ids` in its style, going on from the states `left`: [batch, time]."""
        states = left[:, None]
        if ids.size(1) > 1:
            later = states_of(self.from_left, self.embed(ids[:, :-1], styles), left)
            states = torch.cat([states, later], 1)
        return -token_losses(self.logits(states, 0.0, styles[:, None]), self.classes(ids))

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """Each boundary is taken as the middle of a sentence, or of a gap that ends further on."""
        left, right = self.sides(batch.ids, batch.lengths, batch.styles)
        places = torch.arange(left.size(1), device=left.device).expand(len(batch), -1)
        more = torch.empty_like(places).geometric_(1 - _ONE_MORE) - 1
        as_gap = (places + more <= batch.lengths[:, None]) & (
            torch.rand_like(places.float()) < _AS_GAP
        )
        far = (places + more).clamp(max=left.size(1) - 1)
        right = right.gather(1, far[..., None].expand_as(right)) * as_gap[..., None]
        wanted = self.classes(shifted(batch.ids, batch.lengths)[1]).masked_fill(
            as_gap & (more == 0), END
        )
        counted = (places <= batch.lengths[:, None]) & (places >= batch.offsets[:, None])
        losses = token_losses(self.logits(left, right, batch.styles[:, None]), wanted)
        return {
            name: Loss((losses * chosen).sum(), chosen.sum())
            for name, chosen in (("language", counted & ~as_gap), ("fill", counted & as_gap))
        }

    def _drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout, self.training)


def spliced(
    ids: Tensor, lengths: Tensor, start: Tensor, end: Tensor, words: Tensor, count: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row with `[start:end]` replaced by the first `count` of its `words`, and its length."""
    places = torch.arange(ids.size(1) + words.size(1), device=ids.device)
    inside = places - start[:, None]
    kept = torch.where(inside < 0, places, places + (end - start - count)[:, None])
    result = torch.where(
        (inside >= 0) & (inside < count[:, None]),
        words.gather(1, inside.clamp(0, words.size(1) - 1)),
        ids.gather(1, kept.clamp(0, ids.size(1) - 1)),
    )
    lengths = lengths + count - (end - start)
    return result * within(lengths, len(places)), lengths
