"""Other ways to mask a sentence, and their likeliest fills: candidates for a judge to rank.

One word for one word seldom fits, so a template may also be a word longer or shorter.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from raytst.networks.batch import Batch, by_length, pad
from raytst.text.edits import Splice
from raytst.text.vocabulary import MASK, Vocabulary

Template = dict[int, int]  # how many masks stand in for the token at each of these places

MOST_MASKED = 4  # of the tokens with the most style
_MOST_VARIED = 3  # templates of more tokens than this are not varied
_BEAMS = 2
_SYNONYMS = 5  # the beams of a lone mask, whose fills are the likeliest alternatives to pass
_BATCH_TOKENS = 2048


def templates(ranked: Sequence[int], free: Sequence[int]) -> list[Template]:
    """`free` are the places that may change, and `ranked` those of them with the most style."""
    found: list[Template] = []
    for count in range(1, len(ranked) + 1):
        found.append(plain := dict.fromkeys(ranked[:count], 1))
        if count <= _MOST_VARIED:
            found += [plain | change for change in _changes(plain, free)]
    return [dict(items) for items in dict.fromkeys(tuple(sorted(t.items())) for t in found)]


def _changes(plain: Template, free: Sequence[int]) -> Iterator[Template]:
    """Drop or double one mask, or drop or mask a neighbour of it."""
    for place in plain:
        yield from ({place: 0}, {place: 2})
        for beside in (place - 1, place + 1):
            if beside in free and beside not in plain:
                yield from ({beside: 0}, {beside: 1})


@dataclass(frozen=True)
class Fill:
    """A template of one of a batch's rows, with some of its masks filled."""

    row: int
    template: Template
    origins: list[int]  # for each of its tokens, the place in the row that it stands for
    ids: list[int]
    log_probability: float = 0.0

    @classmethod
    def of(cls, row: int, source: Sequence[int], template: Template) -> Self:
        origins = [place for place in range(len(source)) for _ in range(template.get(place, 1))]
        return cls(row, template, origins, [MASK if p in template else source[p] for p in origins])

    @property
    def is_one_word(self) -> bool:
        return list(self.template.values()) == [1]

    def then(self, word: int, log_probability: float) -> Self:
        ids = self.ids.copy()
        ids[ids.index(MASK)] = word
        return replace(self, ids=ids, log_probability=self.log_probability + log_probability)

    def splices(self, source: Sequence[int], offset: int, vocabulary: Vocabulary) -> list[Splice]:
        found = []
        for place in sorted(self.template):
            new = [word for word, at in zip(self.ids, self.origins, strict=True) if at == place]
            if new != [source[place]]:
                start = place - offset
                found.append(Splice(start, start + 1, tuple(vocabulary.decode(new))))
        return found


def best_fills(
    blanks: Sequence[Fill], batch: Batch, next_word: Callable[[Batch], Tensor]
) -> list[list[Fill]]:
    """Each blank's fills, likeliest first, by a beam search from left to right.

    `next_word` gives the log-probabilities at each row's first mask: [batch, words].
    """

    def likeliest(part: Batch) -> Tensor:
        return torch.stack(next_word(part).topk(_SYNONYMS), -1)  # [batch, beams, 2]

    beams = [[blank] for blank in blanks]
    while open_ := [beam for beam in beams if beam and MASK in beam[0].ids]:
        found = iter(read_fills([fill for beam in open_ for fill in beam], batch, likeliest))
        for beam in open_:
            longer = [
                fill.then(int(word), log_probability)
                for fill in beam
                for log_probability, word in next(found)
                if log_probability > -torch.inf
            ]
            width = _SYNONYMS if beam[0].is_one_word else _BEAMS
            beam[:] = sorted(longer, key=lambda fill: -fill.log_probability)[:width]
    return beams


def read_fills(
    fills: Sequence[Fill], batch: Batch, network: Callable[[Batch], Tensor]
) -> list[Any]:
    """The network's output for each fill, with its row's context, target and style mask."""
    found: dict[int, Any] = {}
    for numbers in by_length([len(fill.ids) for fill in fills], _BATCH_TOKENS):
        part = _batch_of([fills[number] for number in numbers], batch)
        found.update(zip(numbers, network(part).tolist(), strict=True))
    return [found[number] for number in range(len(fills))]


def _batch_of(fills: Sequence[Fill], batch: Batch) -> Batch:
    device = batch.ids.device
    rows = batch[torch.tensor([fill.row for fill in fills], device=device)]
    own = Batch.of([fill.ids for fill in fills]).to(device)
    origins = pad([fill.origins for fill in fills], np.int64).to(device)
    assert rows.style_mask is not None
    style_mask = rows.style_mask.gather(1, origins) * own.real
    return replace(rows, ids=own.ids, lengths=own.lengths, style_mask=style_mask)


def first_masks(ids: Tensor) -> Tensor:
    """True at the first mask of each row: [batch, time]."""
    masks = ids == MASK
    return masks & (masks.cumsum(1) == 1)
