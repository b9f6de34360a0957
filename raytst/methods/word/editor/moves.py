"""The most promising single edits of each draft."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raytst.methods.word.editor.draft import Draft
from raytst.methods.word.editor.fills import Fills, Gaps, best_fills, standing_fills
from raytst.methods.word.editor.gaps import gaps_of
from raytst.methods.word.editor.infiller import Sides, spliced
from raytst.methods.word.editor.panel import Panel
from raytst.methods.word.editor.prices import Prices
from raytst.networks.batch import Batch, pad
from raytst.text.vocabulary import END

_SHORTLIST = 10  # edits of a draft that the language model and the guides then read
_FROM_ONE_GAP = 4  # of those
_PULL = 1.4  # how much a word's own evidence for the target counts in proposing it


@dataclass
class Moves:
    panel: Panel
    rarity: Tensor  # [words], the negative log of each word's frequency
    banned: Tensor  # [output words], -inf for what may not be written
    breadth: float

    def of(
        self,
        drafts: Sequence[Draft],
        batch: Batch,
        locked: Sequence[Sequence[bool]],
        weights: Tensor,
    ) -> Iterator[Draft]:
        """`batch` holds the drafts, `locked` their sources' locks, `weights` their doubt's."""
        panel, infiller, targets = self.panel, self.panel.infiller, batch.styles
        known = panel.known(batch.ids)
        sides = infiller.sides(known, batch.lengths, targets)
        suspicion = self._suspicion(drafts, batch)
        if not (found := self._gaps(drafts, batch, locked, suspicion, sides)):
            return
        *places, suspect = torch.tensor(found, device=known.device).T
        gaps = Gaps(*places)
        prices = Prices.of(panel, self.rarity, batch, gaps, suspect, suspicion)

        leaning = panel.evidence.weights[: infiller.outputs]
        leaning = (leaning - leaning.mean(1, keepdim=True)).T.clamp(max=1.5)
        bias = self.banned + prices.kinship + _PULL * leaning[targets[gaps.row]]
        bias.scatter_(1, infiller.classes(known[gaps.row, suspect])[:, None], -torch.inf)
        beams = [self._times(6), self._times(2), *[1] * panel.settings.span][: panel.settings.span]
        fills = best_fills(infiller, sides, gaps, targets, bias, beams)

        row, start, end = (values[fills.gap] for values in gaps)
        ids, lengths = spliced(
            batch.ids[row], batch.lengths[row], start, end, fills.words, fills.size
        )
        doubt, left_over, _ = panel.glance(ids, lengths, targets[row])
        standing = standing_fills(infiller, sides, gaps, known, targets)[fills.gap]
        cost = prices.total(fills)
        promise = fills.log_probability - standing - cost - weights[row] * (doubt / 2 + left_over)
        promise[
            _needless(fills, batch.ids[row], start, end) | (lengths <= batch.offsets[row])
        ] = -torch.inf
        varied = _best(promise, fills.gap, self._times(_FROM_ONE_GAP))
        chosen = varied[_best(promise[varied], row[varied], self._times(_SHORTLIST))]
        columns = [c[chosen].tolist() for c in (row, start, end, fills.words, fills.size, cost)]
        for at, a, b, words, count, price in zip(*columns, strict=True):
            yield drafts[at].edited(a, b, words[:count], price)

    def _suspicion(self, drafts: Sequence[Draft], batch: Batch) -> Tensor:
        """How much each word seems to carry the old style: [batch, time]."""
        attention = pad([draft.attention for draft in drafts], np.float32).to(batch.ids.device)
        foreign = self.panel.glance(batch.ids, batch.lengths, batch.styles).foreign
        suspicion = foreign + (3 if self.panel.critic else 1.5) * attention * (foreign > -0.05)
        return suspicion.masked_fill(self.panel.is_mark(batch.ids), -torch.inf)

    def _gaps(
        self,
        drafts: Sequence[Draft],
        batch: Batch,
        locked: Sequence[Sequence[bool]],
        suspicion: Tensor,
        sides: Sides,
    ) -> list[tuple[int, int, int, int]]:
        logits = self.panel.infiller.logits(*sides, batch.styles[:, None])
        hollowness = logits.logsumexp(-1) - logits[..., END]
        span = self.panel.settings.span
        reaches = [reach for reach in (span, min(span, 2), 1) for _ in range(self._times(1))]
        columns = batch.offsets.tolist(), suspicion.tolist(), hollowness.tolist()
        return [
            (row, *gap)
            for row, (draft, offset, *scores) in enumerate(zip(drafts, *columns, strict=True))
            for gap in gaps_of(draft, offset, locked[draft.row], scores[0], scores[1], reaches)
        ]

    def _times(self, count: int) -> int:
        return max(1, round(count * self.breadth**0.6))


def _best(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Indices of the `count` highest finite values in each group, group by group, best first."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return order[(rank < count) & values[order].isfinite()]


def _needless(fills: Fills, ids: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """A fill that starts or ends as its gap did is a smaller edit in disguise, or none."""
    last = fills.words.gather(1, (fills.size[:, None] - 1).clamp(min=0))[:, 0]
    old = ids.gather(1, torch.stack([start, end - 1], 1).clamp(0, ids.size(1) - 1))
    repeats = (fills.words[:, 0] == old[:, 0]) | (last == old[:, 1])
    return torch.where(fills.size > 0, repeats & (end > start), end == start)
