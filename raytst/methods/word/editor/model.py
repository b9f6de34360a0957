"""The editor's networks, and what it counts in the corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from raytst.methods.word.base import WordMethod
from raytst.methods.word.editor.infiller import Infiller
from raytst.methods.word.editor.ngrams import NgramClassifier, margin_of
from raytst.methods.word.editor.reranker import Reranker
from raytst.methods.word.editor.settings import EditorSettings
from raytst.text.vocabulary import SPECIALS, UNKNOWN, Vocabulary
from raytst.training.examples import Examples
from raytst.training.salience import style_salience

_MOST_RARITY = 10  # nats
_SAMPLE = 1000  # rows of each style, to measure its margin


def is_style_word(salience: Tensor, midpoint: float = 1.8) -> Tensor:
    """From 0 to 1. An attribution has the same scale as a salience."""
    return (4 * (salience - midpoint)).sigmoid()


class EditorModel(WordMethod[EditorSettings]):
    """Stored weights fix the names `evidence`, `critic`, `lean` and `plain`."""

    writable: Tensor  # [words]
    is_punctuation: Tensor  # [words]
    rarity: Tensor  # [words], the negative log of each word's frequency
    sizes: Tensor  # [styles], the training rows of each
    margins: Tensor  # [styles], the log-odds that the style loss asks for
    plain: Tensor  # [styles], from 0 to 1: how far a style lacks words of its own, as neutral does

    def __init__(
        self, settings: EditorSettings, vocabulary: Vocabulary, styles: Sequence[str]
    ) -> None:
        super().__init__(settings, vocabulary, styles)
        words = len(vocabulary)
        self.add_module("evidence", NgramClassifier(words, len(styles)))
        self.infiller = Infiller(settings, words, len(styles))
        self.add_module("critic", None)
        self.register_buffer("writable", torch.tensor(vocabulary.writable), persistent=False)
        signs = [False] * SPECIALS + [not any(map(str.isalpha, word)) for word in vocabulary.words]
        self.register_buffer("is_punctuation", torch.tensor(signs), persistent=False)
        self.register_buffer("rarity", torch.zeros(words))
        self.register_buffer("lean", torch.zeros(len(styles), words))
        self.register_buffer("sizes", torch.ones(len(styles)))
        self.register_buffer("margins", torch.full((len(styles),), 3.0))
        self.register_buffer("plain", torch.zeros(len(styles)))

    @property
    def ngram_classifier(self) -> NgramClassifier:
        return cast(NgramClassifier, self.evidence)

    @property
    def reranker(self) -> Reranker | None:
        """Only a model with an `encoder` has one."""
        return cast(Reranker | None, self.critic)

    @property
    def salience(self) -> Tensor:
        """[styles, words]: the log of how much likelier a word is in a style than outside it."""
        return cast(Tensor, self.lean)

    @property
    def banned(self) -> Tensor:
        """[output words]: -inf for what may not be written, and else 0."""
        allowed = (self.writable & ~self.is_punctuation)[: self.infiller.outputs]
        return torch.where(allowed, 0, -torch.inf)

    def can_read(self, word: str) -> bool:
        return super().can_read(word) or (bool(self.reranker) and word.isalpha())

    @torch.no_grad()
    def begin(self, examples: Examples) -> None:
        words = len(self.vocabulary)
        counts = torch.from_numpy(np.bincount(examples.ids, minlength=words)) + 0.5
        self.rarity.copy_((counts.sum() / counts).log().clamp(max=_MOST_RARITY))
        self.rarity[UNKNOWN] = self.rarity.max()
        self.salience.copy_(style_salience(examples, words))
        self.sizes.copy_(torch.from_numpy(np.bincount(examples.styles)))
        self.infiller.bias.copy_(-self.rarity[: self.infiller.outputs] / 2)
        self.ngram_classifier.leave_out_rare(examples, self.settings.min_rows)
        self._measure_styles(examples)

    def _measure_styles(self, examples: Examples) -> None:
        """A style's margin is the log-odds that three quarters of its sentences reach.

        It is lowered for a style in which few sentences have a word of that style.
        """
        margins, with_own_words = torch.empty(2, len(self.styles))
        for style in range(len(self.styles)):
            rows = np.random.default_rng(0).permutation(np.flatnonzero(examples.styles == style))
            real = examples.batch(rows[:_SAMPLE])
            logits = [helper(real.ids, real.lengths).logits for helper in self.helpers.values()]
            margins[style] = margin_of(torch.stack(logits).mean(0), real.styles).quantile(0.25)
            most_salient = (self.salience[style, real.ids] * real.text).amax(1)
            with_own_words[style] = is_style_word(most_salient).mean()
        # This falls from 1 to 0 as that share goes from 25% to 75% of the highest style's.
        self.plain = ((0.75 - with_own_words / with_own_words.max()) / 0.5).clamp(0, 1)
        self.margins = margins.clamp(2, 5) * (1 - 0.7 * self.plain)
        if self.settings.margin is not None:
            self.margins.fill_(self.settings.margin)

    @torch.no_grad()
    def start_from_encoder(self, folder: Path) -> None:
        """The infiller's embeddings start as the principal components of the encoder's."""
        encoder = self._add_reranker(folder).encoder
        encoder.load_pretrained_weights(folder)
        vectors = encoder.vectors - encoder.vectors.mean(0)
        common = vectors[: self.infiller.outputs]
        axes = torch.linalg.eigh(common.T @ common).eigenvectors
        main = vectors @ axes[:, -self.settings.embedding :]
        self.infiller.words.weight[:, : main.size(1)] = 0.2 * main / main.std()

    def _add_reranker(self, folder: Path) -> Reranker:
        self.add_module("critic", reranker := Reranker(folder, self.vocabulary, len(self.styles)))
        return reranker

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.reranker:
            self.reranker.encoder.save_description(folder)

    def load_weights(self, folder: Path) -> None:
        if self.settings.encoder:
            self._add_reranker(folder)
        super().load_weights(folder)
