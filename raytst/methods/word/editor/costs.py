"""What an edit costs. A word's content is its rarity, unless it is a style word."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.word.editor.fills import Fills, Gaps
from raytst.methods.word.editor.model import is_style_word
from raytst.methods.word.editor.scoring import Scorer
from raytst.networks.batch import Batch, within

_PUNCTUATION_CONTENT = 10  # it shapes the sentence, and has no style
_PLAIN_WRITE_COST = 4  # added where the target has no words of its own, so that deleting wins
_INSERTION_COST = 0.5  # times `remove_cost`, or leaving the old word in place would be cheaper
_MOST_SIMILARITY = 0.6  # the cosine beyond which the reward grows no more


class EditCosts(NamedTuple):
    opening: Tensor  # [gaps], for the edit and for what it removes
    writing: Tensor  # [gaps, output words]
    reward: Tensor  # [gaps, output words], for replacing a style word with a similar one
    phrase: float  # for each word after a fill's second, or a garbled phrase would beat two edits

    @classmethod
    def of(
        cls, scorer: Scorer, batch: Batch, gaps: Gaps, centres: Tensor, attributions: Tensor
    ) -> "EditCosts":
        """`centres` are the places of the words that the gaps were opened around."""
        model, settings = scorer.model, scorer.model.settings
        targets, removes = batch.styles[gaps.row], gaps.end > gaps.start

        is_style = is_style_word(attributions)  # [batch, time]
        content = settings.content_weight * model.rarity[scorer.known(batch.ids)] * (1 - is_style)
        content = content.masked_fill(scorer.is_punctuation(batch.ids), _PUNCTUATION_CONTENT)
        running = pad((settings.remove_cost + content).cumsum(1), (1, 0))
        removal = running[gaps.row, gaps.end] - running[gaps.row, gaps.start]
        insertion = _INSERTION_COST * settings.remove_cost
        opening = settings.edit_cost + torch.where(removes, removal, insertion)

        # A written word that does not belong to the target style adds content of its own.
        rarity, plain = model.rarity[: model.infiller.outputs], model.plain[:, None]
        writing = settings.write_cost + settings.content_weight * rarity * (1 - scorer.in_style)
        writing = writing + _PLAIN_WRITE_COST * plain

        words, which = batch.ids[gaps.row, centres].unique(return_inverse=True)
        similar = scorer.similarity(words).clamp(0, _MOST_SIMILARITY)[which]
        weight = settings.kinship_weight * (is_style[gaps.row, centres] * removes).sqrt()
        reward = similar.mul_((scorer.in_style * (1 - plain))[targets]).mul_(weight[:, None])
        return cls(opening, writing[targets], reward, settings.phrase_cost)

    def total(self, fills: Fills) -> Tensor:
        at, written = (fills.gap[:, None], fills.words), within(fills.size, fills.words.size(1))
        reward = (self.reward[at] * written).amax(1)
        writing = (self.writing[at] * written).sum(1) + self.phrase * (fills.size - 2).relu()
        return self.opening[fills.gap] + writing - reward
