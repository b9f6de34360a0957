"""Best-first search: edit each sentence, round by round, until no edit could repay its cost.

A sentence is also done once a round finds nothing new for it.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from raytst.methods.word.editor.hypothesis import Hypothesis
from raytst.methods.word.editor.proposals import EditProposer
from raytst.methods.word.editor.scoring import Scorer, Scores
from raytst.networks.batch import Batch, by_length
from raytst.text.vocabulary import END

# Tokens in a batch. Those with logits are small, to stay in a CPU's cache.
_PROPOSING, _READING, _SCORING, _GPU_FACTOR = 256, 768, 4096, 32
_RERANKED = 4  # hypotheses of a sentence that the reranker reads in a round, at a breadth of 1
_REMOVABLE_LOSS = 0.8  # the share of a style loss that further edits are expected to remove
_NEXT_COST = 0.6  # times `edit_cost`: what one more edit is expected to cost


class Search:
    def __init__(
        self, scorer: Scorer, batch: Batch, locked: Tensor, style_weights: Tensor, breadth: float
    ) -> None:
        self.scorer, self.settings, self.breadth = scorer, scorer.model.settings, breadth
        self.proposer, self.device = (
            EditProposer(scorer, locked.tolist(), breadth),
            batch.ids.device,
        )
        self.offsets, self.targets = batch.offsets.tolist(), batch.styles.tolist()
        self.factor = _GPU_FACTOR if self.device.type == "cuda" else 1
        self.style_weights = style_weights.tolist()
        rows = zip(batch.ids.tolist(), batch.lengths.tolist(), strict=True)
        begun = scorer.model.infiller.left(batch.ids[:, :0], batch.styles)[:, 0]
        self.sources = [
            Hypothesis(row, tuple(ids[:length]), tuple(range(length)), begun[row], [])
            for row, (ids, length) in enumerate(rows)
        ]
        self.seen = [{source.ids} for source in self.sources]
        self.scored: list[list[Hypothesis]] = [[] for _ in self.sources]
        self.not_reranked: list[list[Hypothesis]] = [[] for _ in self.sources]

    def run(self) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. The source itself is not among them."""
        frontier = self._score(self.sources)
        for _ in range(self.settings.rounds):
            new = self._score(list(self._expand(frontier)))
            for hypothesis in new:
                self.scored[hypothesis.row].append(hypothesis)
            rows = sorted({hypothesis.row for hypothesis in new})
            if not (frontier := [each for row in rows for each in self._worth_editing(row)]):
                break
        return [
            [*self._ranked(scored), *self._ranked(rest)]
            for scored, rest in zip(self.scored, self.not_reranked, strict=True)
        ]

    def score(self, hypothesis: Hypothesis) -> float:
        style_loss = self.style_weights[hypothesis.row] * hypothesis.style_loss
        return hypothesis.fluency - hypothesis.total_cost - style_loss

    def _ranked(self, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
        return sorted(hypotheses, key=self.score, reverse=True)

    def _worth_editing(self, row: int) -> list[Hypothesis]:
        """The hypotheses to edit next, among those that more edits could make the best.

        They are ranked halfway between their score and their optimistic score. The optimistic
        one alone would favour those that have changed nothing yet.
        """

        def optimistic(each: Hypothesis) -> float:
            return self.score(each) + _REMOVABLE_LOSS * self.style_weights[row] * each.style_loss

        bar = max(map(self.score, self.scored[row])) + _NEXT_COST * self.settings.edit_cost
        open_ = [each for each in self.scored[row] if not each.expanded and optimistic(each) > bar]
        open_.sort(key=lambda each: self.score(each) + optimistic(each), reverse=True)
        return open_[: max(1, round(self.breadth**0.5))]

    def _expand(self, hypotheses: list[Hypothesis]) -> Iterator[Hypothesis]:
        for group, batch in self._batches(hypotheses, _PROPOSING):
            weights = torch.tensor([self.style_weights[h.row] for h in group], device=self.device)
            for hypothesis in group:
                hypothesis.expanded = True
            for edited in self.proposer.edits(group, batch, weights):
                if edited.ids not in self.seen[edited.row]:
                    self.seen[edited.row].add(edited.ids)
                    yield edited

    def _score(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """Returns those that are scored in full. A reranker reads only a sentence's best few."""
        self._add_fluency(hypotheses)
        self._add(hypotheses, self.scorer.by_small_networks)
        if not self.scorer.model.reranker:
            return hypotheses
        room = [max(1, round(_RERANKED * self.breadth))] * len(self.sources)
        finalists: list[Hypothesis] = []
        for each in self._ranked(hypotheses):
            room[each.row] -= 1
            (finalists if room[each.row] >= 0 else self.not_reranked[each.row]).append(each)
        self._add(finalists, self.scorer.by_reranker)
        return finalists

    def _add_fluency(self, hypotheses: list[Hypothesis]) -> None:
        rests = [(*each.ids, END)[len(each.log_probabilities) :] for each in hypotheses]
        for rows in by_length([*map(len, rests)], _READING * self.factor):
            group = [hypotheses[row] for row in rows]
            targets = [self.targets[each.row] for each in group]
            batch = Batch.of([rests[row] for row in rows], targets).to(self.device)
            found = self.scorer.model.infiller.log_probabilities(
                torch.stack([each.left for each in group]),
                self.scorer.known(batch.ids),
                batch.styles,
            )
            for each, row, values in zip(group, rows, found.tolist(), strict=True):
                each.log_probabilities += values[: len(rests[row])]
                each.fluency += sum(each.log_probabilities)

    def _add(self, hypotheses: list[Hypothesis], scores: Callable[[Batch], Scores]) -> None:
        for group, batch in self._batches(hypotheses, _SCORING):
            columns = (values.tolist() for values in scores(batch))
            for each, style_loss, fluency, attention in zip(group, *columns, strict=True):
                each.style_loss += style_loss
                each.fluency += fluency
                each.attention = attention[: len(each.ids)]

    def _batches(
        self, hypotheses: list[Hypothesis], tokens: int
    ) -> Iterator[tuple[list[Hypothesis], Batch]]:
        for rows in by_length([len(each.ids) for each in hypotheses], tokens * self.factor):
            group = [hypotheses[row] for row in rows]
            batch = Batch.of(
                [each.ids for each in group],
                [self.targets[each.row] for each in group],
                [self.offsets[each.row] for each in group],
            )
            yield group, batch.to(self.device)
