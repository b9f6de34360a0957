"""What an edit costs. Content is what a word says besides its style, and rare words say more."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.word.editor.fills import Fills, Gaps
from raytst.methods.word.editor.ngrams import margin_of
from raytst.methods.word.editor.scoring import Scorer
from raytst.networks.batch import Batch, within


class EditCosts(NamedTuple):
    opening: Tensor  # [gaps], for the edit and for what it removes
    writing: Tensor  # [gaps, output words]
    reward: Tensor  # [gaps, output words], for answering a style word with a similar one
    phrase: float  # for each word after a fill's second, or a garbled phrase would beat two edits

    @classmethod
    def of(
        cls, scorer: Scorer, batch: Batch, gaps: Gaps, anchors: Tensor, attributions: Tensor
    ) -> "EditCosts":
        """`anchors` are the places of the words that the gaps were opened for."""
        model, settings, outputs = (
            scorer.model,
            scorer.model.settings,
            scorer.model.infiller.outputs,
        )
        targets, removes = batch.styles[gaps.row], gaps.end > gaps.start

        is_style = settings.is_style_word(attributions)  # [batch, time], from 0 to 1
        content = settings.content_weight * model.rarity[scorer.known(batch.ids)] * (1 - is_style)
        content = content.masked_fill(
            scorer.is_punctuation(batch.ids), settings.punctuation_content
        )
        running = pad((settings.remove_cost + content).cumsum(1), (1, 0))
        removal = running[gaps.row, gaps.end] - running[gaps.row, gaps.start]
        insertion = settings.insertion_cost * settings.remove_cost
        opening = settings.edit_cost + torch.where(removes, removal, insertion)

        # A word is apt if it belongs to the target style. Any other brings content of its own.
        styles = torch.arange(len(model.styles), device=targets.device)
        salience = margin_of(model.salience.T[:outputs].expand(len(styles), -1, -1), styles)
        apt = torch.sigmoid(settings.sharpness * (salience - settings.apt_at))  # [styles, words]
        writing = settings.write_cost + settings.content_weight * model.rarity[:outputs] * (1 - apt)
        plain = model.plain[:, None]  # such a target would rather delete than replace
        writing = writing + settings.plain_write_cost * plain

        words, which = batch.ids[gaps.row, anchors].unique(return_inverse=True)
        similar = scorer.similarity(words).clamp(0, settings.most_similarity)[which]
        weight = settings.kinship_weight * (is_style[gaps.row, anchors] * removes).sqrt()
        reward = similar.mul_((apt * (1 - plain))[targets]).mul_(weight[:, None])
        return cls(opening, writing[targets], reward, settings.phrase_cost)

    def total(self, fills: Fills) -> Tensor:
        at, written = (fills.gap[:, None], fills.words), within(fills.size, fills.words.size(1))
        reward = (self.reward[at] * written).amax(1)
        writing = (self.writing[at] * written).sum(1) + self.phrase * (fills.size - 2).relu()
        return self.opening[fills.gap] + writing - reward
