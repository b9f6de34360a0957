"""Edit each sentence, round by round, until more edits could not repay their cost."""

from collections.abc import Callable, Iterator, Sequence

import torch

from raytst.methods.word.editor.draft import Draft
from raytst.methods.word.editor.moves import Moves
from raytst.methods.word.editor.panel import Verdict
from raytst.networks.batch import Batch, by_length

_FINALISTS = 4  # drafts of a sentence that the critic reads in a round
_HOPE = 0.8  # share of a draft's doubt that further edits are expected to remove


class Search:
    def __init__(
        self, moves: Moves, batch: Batch, locked: torch.Tensor, weights: torch.Tensor
    ) -> None:
        """`weights` are those of each sentence's doubt."""
        self.moves, self.panel, self.settings = moves, moves.panel, moves.panel.settings
        self.device, self.locked = batch.ids.device, locked.tolist()
        self.offsets, self.targets = batch.offsets.tolist(), batch.styles.tolist()
        self.weights = weights.tolist()
        self.sources = [
            Draft(row, tuple(ids[:length]), tuple(range(length)))
            for row, (ids, length) in enumerate(
                zip(batch.ids.tolist(), batch.lengths.tolist(), strict=True)
            )
        ]
        self.seen = [{source.ids} for source in self.sources]
        self.judged: list[list[Draft]] = [[] for _ in self.sources]
        self.passed_over: list[list[Draft]] = [[] for _ in self.sources]

    def run(self) -> list[list[Draft]]:
        """Each sentence's drafts, best first. Those that the critic has not read come last."""
        frontier = self.sources
        self._judge(frontier, self.panel.read)
        if self.panel.critic:
            self._judge(frontier, self.panel.consult)
        for _ in range(self.settings.rounds):
            drafts = list(self._expand(frontier))
            self._judge(drafts, self.panel.read)
            if self.panel.critic:
                drafts = self._finalists(drafts)
                self._judge(drafts, self.panel.consult)
            for draft in drafts:
                self.judged[draft.row].append(draft)
            rows = sorted({draft.row for draft in drafts})
            if not (frontier := [draft for row in rows for draft in self._worth_editing(row)]):
                break
        return [
            [*self._ranked(judged), *self._ranked(rest)]
            for judged, rest in zip(self.judged, self.passed_over, strict=True)
        ]

    def score(self, draft: Draft) -> float:
        return draft.fluency - draft.cost - self.weights[draft.row] * draft.doubt

    def _ranked(self, drafts: Sequence[Draft]) -> list[Draft]:
        return sorted(drafts, key=self.score, reverse=True)

    def _worth_editing(self, row: int) -> list[Draft]:
        """The draft with the best prospects, if one more edit could make it the best of all."""

        def prospect(draft: Draft) -> float:
            return self.score(draft) + _HOPE * self.weights[row] * draft.doubt

        best = max(map(self.score, self.judged[row]))
        bar = best + self.settings.edit_cost * 0.6
        open_ = [d for d in self.judged[row] if not d.expanded and prospect(d) > bar]
        open_.sort(key=lambda draft: self.score(draft) + prospect(draft), reverse=True)
        return open_[: max(1, round(self.moves.breadth**0.5))]

    def _expand(self, drafts: list[Draft]) -> Iterator[Draft]:
        for group, batch in self._batches(drafts, tokens=256):
            weights = torch.tensor([self.weights[draft.row] for draft in group], device=self.device)
            for draft in group:
                draft.expanded = True
            for draft in self.moves.of(group, batch, self.locked, weights):
                if draft.ids not in self.seen[draft.row]:
                    self.seen[draft.row].add(draft.ids)
                    yield draft

    def _finalists(self, drafts: list[Draft]) -> list[Draft]:
        room = [max(1, round(_FINALISTS * self.moves.breadth))] * len(self.sources)
        finalists: list[Draft] = []
        for draft in self._ranked(drafts):
            room[draft.row] -= 1
            (finalists if room[draft.row] >= 0 else self.passed_over[draft.row]).append(draft)
        return finalists

    def _judge(self, drafts: list[Draft], judge: Callable[[Batch], Verdict]) -> None:
        for group, batch in self._batches(drafts, tokens=768):
            columns = (values.tolist() for values in judge(batch))
            for draft, doubt, fluency, attention in zip(group, *columns, strict=True):
                draft.doubt += doubt
                draft.fluency += fluency
                draft.attention = attention[: len(draft.ids)]

    def _batches(self, drafts: list[Draft], tokens: int) -> Iterator[tuple[list[Draft], Batch]]:
        """Small enough for their logits to stay in a CPU's cache."""
        tokens *= 32 if self.device.type == "cuda" else 1
        for rows in by_length([len(draft.ids) for draft in drafts], tokens):
            group = [drafts[row] for row in rows]
            batch = Batch.of(
                [draft.ids for draft in group],
                [self.targets[draft.row] for draft in group],
                [self.offsets[draft.row] for draft in group],
            )
            yield group, batch.to(self.device)
