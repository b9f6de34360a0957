"""What an edit costs. Content is what a word says besides its style, and rare words say more."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.word.editor.evidence import lead
from raytst.methods.word.editor.fills import Fills, Gaps
from raytst.methods.word.editor.panel import Panel, is_styled
from raytst.networks.batch import Batch, within

_PUNCTUATION = 10.0  # the content of a mark, which shapes the sentence and has no style
_NEEDLESS = 4.0  # the extra cost of writing a word for a plain style
_CLOSEST = 0.6  # the cosine beyond which words are no closer kin


class Prices(NamedTuple):
    opening: Tensor  # [gaps], for the edit and for what it removes
    writing: Tensor  # [gaps, output words]
    kinship: Tensor  # [gaps, output words], the reward for answering one style word with another

    @classmethod
    def of(
        cls,
        panel: Panel,
        rarity: Tensor,
        batch: Batch,
        gaps: Gaps,
        suspect: Tensor,
        suspicion: Tensor,
    ) -> "Prices":
        settings, outputs = panel.settings, panel.infiller.outputs
        styled = is_styled(suspicion)
        content = settings.content_weight * rarity[panel.known(batch.ids)] * (1 - styled)
        content = content.masked_fill(panel.is_mark(batch.ids), _PUNCTUATION)
        running = pad((settings.remove_cost + content).cumsum(1), (1, 0))
        removal = running[gaps.row, gaps.end] - running[gaps.row, gaps.start]
        removes = gaps.end > gaps.start
        # An insertion leaves the old style's word standing, and must not win by that saving.
        opening = settings.edit_cost + torch.where(removes, removal, settings.remove_cost / 2)

        styles = torch.arange(len(panel.lean), device=rarity.device)
        leaning = lead(panel.lean.T[:outputs].expand(len(styles), -1, -1), styles)
        apt = torch.sigmoid(4 * (leaning - 0.7))[batch.styles[gaps.row]]
        writing = settings.write_cost + settings.content_weight * rarity[:outputs] * (1 - apt)
        plain = panel.plain[batch.styles[gaps.row], None]
        kinship = panel.kinship(batch.ids[gaps.row, suspect]).clamp(0, _CLOSEST)
        due = settings.kinship_weight * (styled[gaps.row, suspect] * removes).sqrt()
        return cls(opening, writing + _NEEDLESS * plain, kinship * apt * due[:, None] * (1 - plain))

    def total(self, fills: Fills) -> Tensor:
        at, written = (fills.gap[:, None], fills.words), within(fills.size, fills.words.size(1))
        reward = (self.kinship[at] * written).amax(1)
        return self.opening[fills.gap] + (self.writing[at] * written).sum(1) - reward
