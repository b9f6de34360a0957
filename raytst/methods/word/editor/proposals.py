"""The most promising single edits of each hypothesis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raytst.methods.word.editor.costs import EditCosts
from raytst.methods.word.editor.fills import Fills, Gaps, best_fills, current_fills
from raytst.methods.word.editor.hypothesis import Hypothesis
from raytst.methods.word.editor.infiller import Sides, spliced
from raytst.methods.word.editor.scoring import Scorer
from raytst.networks.batch import Batch, pad
from raytst.text.vocabulary import END

# What is tried at a breadth of 1. Each count grows with the breadth to the power of 0.6.
_ONE_WORD_FILLS, _TWO_WORD_FILLS = 6, 2  # of a gap
_EDITS_OF_A_GAP = 4  # that may reach the shortlist
_SHORTLIST = 10  # edits of a hypothesis that are scored in full
_TARGET_BIAS, _MOST_LOGIT = 1.4, 1.5  # the weight and limit of a word's logit, in proposing it
_ATTENTION_WEIGHT = 1.5  # in an attribution. A reranker's attention counts double.
_ATTENTION_FLOOR = -0.05  # attention counts only where the n-grams' attribution is above this


@dataclass
class EditProposer:
    scorer: Scorer
    locked: Sequence[Sequence[bool]]  # each source's tokens
    breadth: float

    def edits(
        self, hypotheses: Sequence[Hypothesis], batch: Batch, style_weights: Tensor
    ) -> Iterator[Hypothesis]:
        """`batch` holds the hypotheses' ids and targets."""
        scorer, model, targets = self.scorer, self.scorer.model, batch.styles
        settings, infiller, known = model.settings, model.infiller, scorer.known(batch.ids)

        # 1. Open gaps where the old style lies.
        sides = infiller.sides(known, batch.lengths, targets)
        attributions = self._attributions(hypotheses, batch)
        if not (found := self._gaps(hypotheses, batch, attributions, sides)):
            return
        *places, centres = torch.tensor(found, device=known.device).T
        gaps = Gaps(*places)
        costs = EditCosts.of(scorer, batch, gaps, centres, attributions)

        # 2. Fill them, favouring the target's words, and never with the word that is there.
        unigrams = model.ngram_classifier.weights[: infiller.outputs]
        logits = (unigrams - unigrams.mean(1, keepdim=True)).T.clamp(max=_MOST_LOGIT)
        bias = (model.banned + _TARGET_BIAS * logits)[targets[gaps.row]].add_(costs.reward)
        bias.scatter_(1, infiller.classes(known[gaps.row, centres])[:, None], -torch.inf)
        beams = [self._widened(_ONE_WORD_FILLS), self._widened(_TWO_WORD_FILLS)]
        beams = (beams + [1] * settings.span)[: settings.span]
        fills = best_fills(infiller, sides, gaps, targets, bias, beams)

        # 3. Estimate each edit's score, up to a constant of its hypothesis, by the infiller and
        # the n-grams alone. The n-grams give half of the style loss, as in the full score.
        row, start, end = (values[fills.gap] for values in gaps)
        old = batch.ids[row]
        ids, lengths = spliced(old, batch.lengths[row], start, end, fills.words, fills.size)
        ngrams, cost = scorer.by_ngrams(ids, lengths, targets[row]), costs.total(fills)
        gain = (
            fills.log_probability - current_fills(infiller, sides, gaps, known, targets)[fills.gap]
        )
        estimate = gain - cost - style_weights[row] * (ngrams.style_loss / 2 + ngrams.leftover_loss)
        estimate[
            _is_redundant(fills, old, start, end) | (lengths <= batch.offsets[row])
        ] = -torch.inf

        # 4. Keep a shortlist, with only a few edits from any one gap.
        varied = _best(estimate, fills.gap, self._widened(_EDITS_OF_A_GAP))
        chosen = varied[_best(estimate[varied], row[varied], self._widened(_SHORTLIST))]
        columns = [c[chosen].tolist() for c in (row, start, end, fills.words, fills.size, cost)]
        lefts = sides.left[row[chosen], start[chosen]]
        for at, first, last, words, size, edit_cost, left in zip(*columns, lefts, strict=True):
            yield hypotheses[at].edited(first, last, words[:size], edit_cost, left)

    def _attributions(self, hypotheses: Sequence[Hypothesis], batch: Batch) -> Tensor:
        """How much each word seems to carry the old style: [batch, time]."""
        model = self.scorer.model
        attention = pad([h.attention for h in hypotheses], np.float32).to(batch.ids.device)
        ngrams = self.scorer.by_ngrams(batch.ids, batch.lengths, batch.styles).attributions
        weight = _ATTENTION_WEIGHT * (2 if model.reranker else 1)
        attributions = ngrams + weight * attention * (ngrams > _ATTENTION_FLOOR)
        return attributions.masked_fill(self.scorer.is_punctuation(batch.ids), -torch.inf)

    def _gaps(
        self, hypotheses: Sequence[Hypothesis], batch: Batch, attributions: Tensor, sides: Sides
    ) -> list[tuple[int, int, int, int]]:
        logits = self.scorer.model.infiller.logits(*sides, batch.styles[:, None])
        insertion_odds = logits.logsumexp(-1) - logits[..., END]  # -log p(nothing goes here)
        span = self.scorer.model.settings.span
        widths = [width for width in (span, min(span, 2), 1) for _ in range(self._widened(1))]
        columns = batch.offsets.tolist(), attributions.tolist(), insertion_odds.tolist()
        return [
            (row, *gap)
            for row, (each, offset, scores, odds) in enumerate(
                zip(hypotheses, *columns, strict=True)
            )
            for gap in each.gaps(offset, self.locked[each.row], scores, odds, widths)
        ]

    def _widened(self, count: int) -> int:
        return max(1, round(count * self.breadth**0.6))


def _best(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Indices of the `count` highest finite values in each group, group by group, best first."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return order[(rank < count) & values[order].isfinite()]


def _is_redundant(fills: Fills, ids: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """A fill that starts or ends as its gap did is the same as a smaller edit, or as none."""
    last = fills.words.gather(1, (fills.size[:, None] - 1).clamp(min=0))[:, 0]
    old = ids.gather(1, torch.stack([start, end - 1], 1).clamp(0, ids.size(1) - 1))
    repeats = (fills.words[:, 0] == old[:, 0]) | (last == old[:, 1])
    return torch.where(fills.size > 0, repeats & (end > start), end == start)
