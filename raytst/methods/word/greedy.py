"""What SA-MLM and RACoLN share: one rewrite as published, and further ones from templates."""

from abc import abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from raytst.methods.word.base import S, WordMethod
from raytst.methods.word.templates import MOST_MASKED, Fill, best_fills, read_fills, templates
from raytst.networks.batch import Batch, within
from raytst.text.edits import Splice
from raytst.text.vocabulary import UNKNOWN

_STYLE_WEIGHT = 2.0  # of the style classifier's log-odds, against a fill's log-probability
_SURE = 0.98  # a classifier that is surer than this has no more to tell


class GreedyMethod(WordMethod[S]):
    is_greedy = True
    further_candidates = 24

    @abstractmethod
    def rewrite(self, batch: Batch, locked: Tensor, strength: Tensor) -> list[list[Splice]]:
        """Each row's rewrite."""

    @abstractmethod
    def first_mask_logits(self, batch: Batch) -> Tensor:
        """What belongs at each row's first mask, in the style of `batch.styles`: [batch, words]."""

    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        found = [[splices] for splices in self.rewrite(batch, locked, strength)]
        if count > 1:
            sources, offsets = batch.ids.tolist(), batch.offsets.tolist()
            for fill in self._shortlist(batch, locked):
                own = found[fill.row]
                splices = fill.splices(sources[fill.row], offsets[fill.row], self.vocabulary)
                if splices and splices not in own and len(own) < count:
                    own.append(splices)
        return found

    def _shortlist(self, batch: Batch, locked: Tensor) -> list[Fill]:
        """Different fills, the most promising first."""
        writable = torch.tensor(self.vocabulary.writable, device=self.device)

        def next_word(part: Batch) -> Tensor:
            logits = self.first_mask_logits(part).float()
            return logits.log_softmax(-1).masked_fill(~writable, -torch.inf)

        def log_odds(part: Batch) -> Tensor:
            chances = self.probabilities(part).gather(1, part.styles[:, None])[:, 0]
            return chances.clamp(max=_SURE).logit()

        free = _before_the_stop(batch) & ~locked & writable[batch.ids]
        attributions = self.attributions(batch)
        batch = replace(batch, style_mask=self.style_mask(self.settings, attributions, batch.text))
        places = self._style_places(batch, attributions, free)
        beams = best_fills(_blanks(batch, places, free), batch, next_word)
        odds = iter(read_fills([fill for beam in beams for fill in beam], batch, log_odds))
        scored = [
            (_order(fill, rank, next(odds)), fill)
            for beam in beams
            for rank, fill in enumerate(beam)
        ]
        distinct: dict[tuple[int, ...], Fill] = {}
        for _, fill in sorted(scored, key=lambda pair: pair[0]):
            distinct.setdefault((fill.row, *fill.ids), fill)
        return list(distinct.values())

    def _style_places(self, batch: Batch, attributions: Tensor, free: Tensor) -> Tensor:
        """The free places with the most style, and others where those run out: [batch, places].

        A marker is content with one style word, so each is hidden before the next is looked for.
        """
        places: list[Tensor] = []
        for _ in range(MOST_MASKED):
            if places:
                batch = replace(batch, ids=batch.ids.scatter(1, places[-1], UNKNOWN))
                attributions, free = self.attributions(batch), free.scatter(1, places[-1], False)
            places.append(attributions.masked_fill(~free, -1).argmax(1, keepdim=True))
        return torch.cat(places, 1)


def _order(fill: Fill, rank: int, log_odds: float) -> tuple[bool, int, float]:
    """Those in the target style lead, and among them synonyms and each template's best."""
    cost = -fill.log_probability - _STYLE_WEIGHT * log_odds
    return log_odds < 0, 0 if fill.is_one_word else rank, cost


def _before_the_stop(batch: Batch) -> Tensor:
    """The text without its closing punctuation, whose loss a judge would not notice."""
    ends = [
        max((end for end, word in enumerate(words, 1) if any(map(str.isalnum, word))), default=0)
        for words in batch.words
    ]
    return batch.text & within(batch.offsets + batch.offsets.new_tensor(ends), batch.ids.size(1))


def _blanks(batch: Batch, places: Tensor, free: Tensor) -> list[Fill]:
    """Each row's templates, but for one that would leave no text."""
    blanks = []
    for row, ids in enumerate(batch.ids.tolist()):
        source, own = ids[: int(batch.lengths[row])], free[row].nonzero()[:, 0].tolist()
        fills = (Fill.of(row, source, t) for t in templates(places[row].tolist()[: len(own)], own))
        blanks += [blank for blank in fills if len(blank.ids) > int(batch.offsets[row])]
    return blanks
