"""The most promising single edits of each draft."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raytst.methods.editor.draft import WRITTEN, Draft
from raytst.methods.editor.fills import Fills, Gaps, best_fills, standing_fills
from raytst.methods.editor.infiller import spliced
from raytst.methods.editor.panel import Panel
from raytst.methods.editor.prices import Prices
from raytst.networks.batch import Batch, pad

_SUSPECTS = 3  # words of a draft around which gaps are opened
_SHORTLIST = 10  # edits of a draft that the language model and the guides then read
_FROM_ONE_GAP = 4  # of those
_PULL = 0.7  # how much a word's own evidence for the target counts in proposing it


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
        panel, ids, targets = self.panel, batch.ids, batch.styles
        attention = pad([draft.attention for draft in drafts], np.float32).to(ids.device)
        foreign = panel.glance(ids, batch.lengths, targets).foreign
        suspicion = foreign + (3 if panel.critic else 1.5) * attention * (foreign > -0.05)
        suspicion = suspicion.masked_fill(panel.is_mark(ids), -torch.inf)
        found = [
            (row, *gap)
            for row, (draft, offset, values) in enumerate(
                zip(drafts, batch.offsets.tolist(), suspicion.tolist(), strict=True)
            )
            for gap in self._gaps(draft, offset, locked[draft.row], values)
        ]
        if not found:
            return
        *places, suspect = torch.tensor(found, device=ids.device).T
        gaps = Gaps(*places)

        prices = Prices.of(panel, self.rarity, batch, gaps, suspect, suspicion)
        fills, fluency = self._fills(batch, gaps, prices.kinship, ids[gaps.row, suspect])
        row, start, end = (values[fills.gap] for values in gaps)
        cost = prices.total(fills)
        results, lengths = spliced(
            ids[row], batch.lengths[row], start, end, fills.words, fills.count
        )
        doubt, left_over, _ = panel.glance(results, lengths, targets[row])
        promise = fluency - cost - weights[row] * (doubt / 2 + left_over)

        # A fill that starts or ends as the gap did is a smaller edit in disguise.
        last = fills.words.gather(1, (fills.count[:, None] - 1).clamp(min=0))[:, 0]
        first_old, last_old = ids[row, start.clamp(max=ids.size(1) - 1)], ids[row, end - 1]
        repeats = (fills.words[:, 0] == first_old) | (last == last_old)
        useless = torch.where(fills.count > 0, repeats & (end > start), end == start)
        promise[useless | (lengths <= batch.offsets[row])] = -torch.inf
        chosen = _best(
            _best_only(promise, fills.gap, self._times(_FROM_ONE_GAP)), row, self._times(_SHORTLIST)
        )
        columns = (row, start, end, fills.words, fills.count, cost)
        for at, a, b, words, count, price in zip(
            *(c[chosen].tolist() for c in columns), strict=True
        ):
            yield drafts[at].edited(a, b, words[:count], price)

    def _fills(
        self, batch: Batch, gaps: Gaps, kinship: Tensor, old: Tensor
    ) -> tuple[Fills, Tensor]:
        """The fills, and how much likelier each is than what stands there."""
        panel, infiller = self.panel, self.panel.infiller
        ids, targets = panel.known(batch.ids), batch.styles
        leaning = panel.evidence.weights[: infiller.outputs]
        leaning = (leaning - leaning.mean(1, keepdim=True)).T
        bias = self.banned + kinship + 2 * _PULL * leaning[targets[gaps.row]].clamp(max=1.5)
        bias = bias.scatter(1, infiller.classes(old)[:, None], -torch.inf)
        sides = infiller.sides(ids, batch.lengths, targets)
        beams = [self._times(6), self._times(2), *[1] * panel.settings.span][: panel.settings.span]
        fills = best_fills(infiller, sides, gaps, targets, bias, beams)
        return fills, fills.log_probability - standing_fills(infiller, sides, gaps, ids, targets)[
            fills.gap
        ]

    def _gaps(
        self, draft: Draft, offset: int, locked: Sequence[bool], suspicion: list[float]
    ) -> list[tuple[int, int, int]]:
        """(start, end, the suspect that it is opened for)."""
        size, span = len(draft.ids), self.panel.settings.span
        # The ends count as locked, so nothing is put outside or between locked tokens.
        held = [*(origin != WRITTEN and locked[origin] for origin in draft.origins), True]
        free = [origin != WRITTEN and not locked[origin] for origin in draft.origins]
        suspects = [i for i in range(size) if free[i] and suspicion[i] > -math.inf]
        suspects.sort(key=lambda i: -suspicion[i])
        gaps: dict[tuple[int, int], int] = {}
        for rank, at in enumerate(suspects[: self._times(_SUSPECTS)]):
            longest = span if rank < self._times(1) else 2 if rank < self._times(2) else 1
            for length in range(1, min(span, longest) + 1):
                for start in range(max(0, at - length + 1), min(at, size - length) + 1):
                    if all(free[start : start + length]):
                        gaps.setdefault((start, start + length), at)
            for place in (at, at - 1, at + 1)[:longest]:
                if place >= offset and not (held[place - 1] and held[place]):
                    gaps.setdefault((place, place), at)
        return [(*gap, at) for gap, at in gaps.items()]

    def _times(self, count: int) -> int:
        return max(1, round(count * self.breadth**0.5))


def _best(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Indices of the `count` highest finite values in each group, group by group, best first."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return order[(rank < count) & values[order].isfinite()]


def _best_only(values: Tensor, groups: Tensor, count: int) -> Tensor:
    kept = _best(values, groups, count)
    return torch.full_like(values, -torch.inf).index_put((kept,), values[kept])
