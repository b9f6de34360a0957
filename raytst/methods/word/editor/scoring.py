"""How far a hypothesis is from its target style, and how well it reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize, softplus

from raytst.methods.word.editor.model import EditorModel, is_style_word
from raytst.methods.word.editor.ngrams import margin_of
from raytst.methods.word.editor.reranker import RerankerOutput
from raytst.networks.batch import Batch, within
from raytst.networks.layers import masked_softmax
from raytst.text.vocabulary import UNKNOWN

_RERANKER_SHARE = 0.6  # of the style loss, where there is a reranker
_NGRAM_SLACK = 0.3  # an n-gram logit for the target above this overrules a word's salience
_NGRAM_ATTRIBUTION = 0.125  # the weight in an attribution of the n-gram logit against the target
_TARGET_WORD = 0.7  # the salience from which a written word counts as a word of its style


class NgramScores(NamedTuple):
    style_loss: Tensor  # [batch]
    leftover_loss: Tensor  # [batch], for the words that are still of another style
    attributions: Tensor  # [batch, time], of that other style


class Scores(NamedTuple):
    style_loss: Tensor  # [batch], 0 at best
    fluency: Tensor  # [batch], added to the infiller's log-likelihood
    attention: Tensor  # [batch, time]: where its style lies


@dataclass
class Scorer:
    """The editor's networks, applied to the hypotheses of one batch of sentences."""

    model: EditorModel
    unknown_words: Sequence[str]  # what the ids past the vocabulary stand for, for the reranker

    def known(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(ids >= len(self.model.vocabulary), UNKNOWN)

    def is_punctuation(self, ids: Tensor) -> Tensor:
        return self.model.is_punctuation[self.known(ids)]

    def by_ngrams(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> NgramScores:
        """This is cheap, so every proposed edit gets it.

        A word is of another style if both its n-grams and its own counts say so. The first alone
        misses a word that another makes redundant, and the second a negated one.
        """
        model, settings, ids = self.model, self.model.settings, self.known(ids)
        logits = model.ngram_classifier(ids, lengths)  # [batch, time, styles]
        against = -margin_of(logits, targets)
        salience = (-margin_of(model.salience.T[ids], targets)).relu()
        is_word = within(lengths, ids.size(1)) & ~model.is_punctuation[ids]
        other_style = ((against + _NGRAM_SLACK).relu() * salience).sqrt() * is_word
        leftovers = (is_style_word(other_style) * (other_style > 0)).sum(1)
        return NgramScores(
            self._style_loss(logits.sum(1), targets),
            settings.leftover_weight * leftovers,
            other_style + _NGRAM_ATTRIBUTION * against,
        )

    def by_small_networks(self, batch: Batch) -> Scores:
        """Half of the style loss is the n-grams', and half the two BiGRU classifiers'."""
        model, ids = self.model, self.known(batch.ids)
        lengths, targets = batch.lengths, batch.styles
        ngrams = self.by_ngrams(ids, lengths, targets)
        outputs = [classifier(ids, lengths) for classifier in model.helpers.values()]
        recurrent = torch.stack([self._style_loss(o.logits, targets) for o in outputs]).mean(0)
        share = 1 - _RERANKER_SHARE if model.reranker else 1
        return Scores(
            share * (ngrams.style_loss + recurrent) / 2 + ngrams.leftover_loss,
            torch.zeros_like(recurrent),
            torch.stack([masked_softmax(o.energies, batch.text) for o in outputs]).mean(0),
        )

    def by_reranker(self, batch: Batch) -> Scores:
        """What the reranker adds to `by_small_networks`."""
        settings, output = self.model.settings, self.reranker_output(batch)
        real = within(batch.lengths + 1, output.errors.size(1))
        return Scores(
            _RERANKER_SHARE * self._style_loss(output.logits, batch.styles),
            -settings.oddness_weight * (softplus(output.errors) * real).sum(1),
            masked_softmax(output.energies, batch.text),
        )

    def reranker_output(self, batch: Batch) -> RerankerOutput:
        assert self.model.reranker
        output: RerankerOutput = self.model.reranker(self._vectors(batch.ids), batch.lengths)
        return output

    def probabilities(self, batch: Batch) -> Tensor:
        """The vote of all the classifiers: [batch, styles]."""
        model, ids, lengths = self.model, self.known(batch.ids), batch.lengths
        recurrent = torch.stack([c(ids, lengths).logits for c in model.helpers.values()]).mean(0)
        logits = (recurrent + model.ngram_classifier(ids, lengths).sum(1)) / 2
        if model.reranker:
            logits = logits.lerp(self.reranker_output(batch).logits, _RERANKER_SHARE)
        return logits.softmax(-1)

    def similarity(self, ids: Tensor) -> Tensor:
        """The cosine of each word with each that can be written. Opposites are similar."""
        centre, writable = self._writable_vectors
        return (normalize(self._vectors(ids) - centre, dim=-1) @ writable.T).float()

    def _style_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """A soft hinge loss, so that one sure classifier cannot make up for an unsure one."""
        return softplus(self.model.margins[targets] - margin_of(logits, targets))

    @cached_property
    def in_style(self) -> Tensor:
        """[styles, output words], from 0 to 1: whether each word belongs to each style."""
        salience = self.model.salience.T[: self.model.infiller.outputs]
        styles = torch.arange(salience.size(1), device=salience.device)
        return is_style_word(margin_of(salience.expand(len(styles), -1, -1), styles), _TARGET_WORD)

    @cached_property
    def _word_vectors(self) -> Tensor:
        reranker = self.model.reranker
        return reranker.encoder.vectors if reranker else self.model.infiller.words.weight

    @cached_property
    def _writable_vectors(self) -> tuple[Tensor, Tensor]:
        table = self._word_vectors[: self.model.infiller.outputs]
        return table.mean(0), normalize(table - table.mean(0), dim=-1)

    @cached_property
    def _unknown_vectors(self) -> Tensor:
        assert self.model.reranker
        return self.model.reranker.encoder.embed(self.unknown_words)

    def _vectors(self, ids: Tensor) -> Tensor:
        vectors, size = embedding(self.known(ids), self._word_vectors), len(self._word_vectors)
        if self.unknown_words:
            vectors[ids >= size] = self._unknown_vectors[ids[ids >= size] - size]
        return vectors
