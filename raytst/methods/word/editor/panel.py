"""The networks that judge a rewrite, and how their opinions add up. Higher is better."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize, softplus

from raytst.methods.word.editor.critic import Critic, Opinion
from raytst.methods.word.editor.evidence import Evidence, lead
from raytst.methods.word.editor.infiller import Infiller
from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.batch import Batch, within
from raytst.networks.classifier import Classifier
from raytst.networks.layers import masked_softmax
from raytst.text.vocabulary import UNKNOWN

_BENEFIT = 0.3  # evidence for the target that a word needs before its counts are overlooked
_CRITIC_SHARE = 0.6  # of the vote on style, where there is a critic


def is_styled(foreign: Tensor) -> Tensor:
    """From 0 to 1: whether a word that is so far of another style is one of its style words."""
    return torch.sigmoid(4 * (foreign - 1.8))


class Glance(NamedTuple):
    doubt: Tensor  # [batch]
    left_over: Tensor  # [batch]: the weight of the words that are still of another style
    foreign: Tensor  # [batch, time]: how far each word is


class Verdict(NamedTuple):
    doubt: Tensor  # [batch]: how far the row is from its target style, 0 at best
    fluency: Tensor  # [batch]
    attention: Tensor  # [batch, time]: where its style lies


@dataclass
class Panel:
    """Ids beyond the vocabulary stand for `strangers`, words that only the critic can read."""

    settings: EditorSettings
    evidence: Evidence
    guides: Sequence[Classifier]
    infiller: Infiller
    critic: Critic | None
    lean: Tensor  # [styles, words]
    marks: Tensor  # [words], true for punctuation
    margins: Tensor  # [styles], the log-odds at which a judge is half satisfied
    plain: Tensor  # [styles], 1 for a style that has no words of its own
    strangers: Sequence[str]

    def known(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(ids >= self.evidence.words, UNKNOWN)

    def is_mark(self, ids: Tensor) -> Tensor:
        return self.marks[self.known(ids)]

    def vectors(self, ids: Tensor) -> Tensor:
        if not self.critic:
            return self.infiller.words(self.known(ids))
        vectors = embedding(self.known(ids), self.critic.encoder.vectors)
        strange = ids >= self.evidence.words
        vectors[strange] = self._stranger_vectors[ids[strange] - self.evidence.words]
        return vectors

    @cached_property
    def _stranger_vectors(self) -> Tensor:
        assert self.critic
        return self.critic.encoder.spell(self.strangers)

    @cached_property
    def _written(self) -> tuple[Tensor, Tensor]:
        table = self.critic.encoder.vectors if self.critic else self.infiller.words.weight
        centre = table[: self.infiller.outputs].mean(0)
        return centre, normalize(table[: self.infiller.outputs] - centre, dim=-1)

    def kinship(self, ids: Tensor) -> Tensor:
        """The cosine of each word with each that can be written. Opposites are close kin."""
        centre, written = self._written
        return (normalize(self.vectors(ids) - centre, dim=-1) @ written.T).float()

    def glance(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> Glance:
        """By the n-grams, which is nearly free.

        A word is of another style if both its place in the sentence and its counts say so. The
        first alone misses a word that another makes redundant, and the second a negated one.
        """
        ids = self.known(ids)
        evidence, real = self.evidence(ids, lengths), within(lengths, ids.size(1))
        against = -lead(evidence, targets)
        leaning = (-lead(self.lean.T[ids], targets)).relu()
        foreign = ((against + _BENEFIT).relu() * leaning).sqrt() * (real & ~self.marks[ids])
        left_over = self.settings.leftover_weight * (is_styled(foreign) * (foreign > 0)).sum(1)
        return Glance(self._doubt(evidence.sum(1), targets), left_over, foreign + against / 8)

    def read(self, batch: Batch) -> Verdict:
        """By the small networks."""
        ids, lengths, targets = self.known(batch.ids), batch.lengths, batch.styles
        doubt, left_over, _ = self.glance(ids, lengths, targets)
        readings = [guide(ids, lengths) for guide in self.guides]
        recurrent = torch.stack([self._doubt(r.logits, targets) for r in readings]).mean(0)
        share = 1 - _CRITIC_SHARE * bool(self.critic)
        attention = torch.stack([masked_softmax(r.energies, batch.text) for r in readings]).mean(0)
        fluency = self.infiller.log_probability(ids, lengths, targets)
        return Verdict(share * (doubt + recurrent) / 2 + left_over, fluency, attention)

    def consult(self, batch: Batch) -> Verdict:
        """What the critic adds to `read`."""
        opinion = self.opinion(batch)
        real = within(batch.lengths + 1, opinion.oddness.size(1))
        return Verdict(
            _CRITIC_SHARE * self._doubt(opinion.logits, batch.styles),
            -self.settings.oddness_weight * (softplus(opinion.oddness) * real).sum(1),
            masked_softmax(opinion.energies, batch.text),
        )

    def opinion(self, batch: Batch) -> Opinion:
        assert self.critic
        opinion: Opinion = self.critic(self.vectors(batch.ids), batch.lengths)
        return opinion

    def probabilities(self, batch: Batch) -> Tensor:
        """The whole panel's vote: [batch, styles]."""
        ids, lengths = self.known(batch.ids), batch.lengths
        recurrent = torch.stack([guide(ids, lengths).logits for guide in self.guides]).mean(0)
        logits = (recurrent + self.evidence(ids, lengths).sum(1)) / 2
        if self.critic:
            logits = logits.lerp(self.opinion(batch).logits, _CRITIC_SHARE)
        return logits.softmax(-1)

    def _doubt(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each judge has to be convinced by itself: no excess of one makes up for another."""
        return softplus(self.margins[targets] - lead(logits, targets))
