"""The editor's training phases, and rewriting by search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from raytst.methods.base import DEFAULT_STRENGTH, RunKind
from raytst.methods.settings import Range
from raytst.methods.word.base import WordMethod
from raytst.methods.word.editor.calibration import calibrate
from raytst.methods.word.editor.critic import Critic
from raytst.methods.word.editor.infiller import Infiller
from raytst.methods.word.editor.ngrams import NgramClassifier
from raytst.methods.word.editor.scoring import Scorer
from raytst.methods.word.editor.search import Search
from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.batch import Batch
from raytst.networks.layers import masked_softmax
from raytst.networks.pretrained import ASSETS
from raytst.stages.encoder import EncoderFiles
from raytst.text.edits import Splice
from raytst.text.vocabulary import SPECIALS, UNKNOWN, Vocabulary
from raytst.training.examples import Examples
from raytst.training.phase import Phase, scaled_batch_size, scaled_epochs
from raytst.training.salience import style_salience

_MOST_RARITY = 10  # nats
_NGRAM_EPOCHS, _NGRAM_STEPS, _NGRAM_BATCH = 5, 200, 2048  # it takes seconds, so no budget cuts it


class Editor(WordMethod[EditorSettings]):
    name = "editor"
    settings_type = EditorSettings
    search_space = {
        "style_weight": Range(2.0, 12.0, log=True),
        "edit_cost": Range(3.0, 18.0),
        "remove_cost": Range(2.0, 10.0),
    }
    writable: Tensor  # [words]
    is_punctuation: Tensor  # [words]
    rarity: Tensor  # [words], the negative log of each word's frequency
    sizes: Tensor  # [styles], the training rows of each
    margins: Tensor  # [styles], the log-odds that the style loss asks for
    plain: Tensor  # [styles], 1 for a style that has no words of its own

    def __init__(
        self,
        settings: EditorSettings,
        vocabulary: Vocabulary,
        styles: Sequence[str],
        files: Mapping[str, bytes] = {},
    ) -> None:
        super().__init__(settings, vocabulary, styles)
        words = len(vocabulary)
        self.encoder_files = {name: files[name] for name in ASSETS if settings.encoder}
        self.add_module("evidence", NgramClassifier(words, len(styles)))
        self.infiller = Infiller(settings, words, len(styles))
        self.critic = Critic(files, vocabulary, len(styles)) if settings.encoder else None
        self.register_buffer("writable", torch.tensor(vocabulary.writable), persistent=False)
        signs = [False] * SPECIALS + [not any(map(str.isalpha, word)) for word in vocabulary.words]
        self.register_buffer("is_punctuation", torch.tensor(signs), persistent=False)
        self.register_buffer("rarity", torch.zeros(words))
        self.register_buffer("lean", torch.zeros(len(styles), words))
        self.register_buffer("sizes", torch.ones(len(styles)))
        self.register_buffer("margins", torch.full((len(styles),), 3.0))
        self.register_buffer("plain", torch.zeros(len(styles)))

    # Two parts keep the names that they have in stored weights.

    @property
    def ngram_classifier(self) -> NgramClassifier:
        return cast(NgramClassifier, self.evidence)

    @property
    def salience(self) -> Tensor:
        """[styles, words]: the log of how much likelier a word is in a style than outside it."""
        return cast(Tensor, self.lean)

    @property
    def banned(self) -> Tensor:
        """[output words]: -inf for what may not be written, and else 0."""
        allowed = (self.writable & ~self.is_punctuation)[: self.infiller.outputs]
        return torch.where(allowed, 0, -torch.inf)

    @classmethod
    def stages(cls, settings: EditorSettings, run: RunKind = RunKind()) -> dict[str, Any]:
        longest = 2 * settings.max_tokens + settings.rounds * settings.span + 5  # with a context
        encoder = {"encoder": EncoderFiles(settings.encoder, longest)} if settings.encoder else {}
        return encoder | super().stages(settings)

    def save(self, folder: Path) -> None:
        super().save(folder)
        for name, data in self.encoder_files.items():
            (folder / name).write_bytes(data)

    def can_read(self, word: str) -> bool:
        return super().can_read(word) or (bool(self.critic) and word.isalpha())

    @torch.no_grad()
    def begin(self, examples: Examples, files: Mapping[str, bytes]) -> None:
        words, infiller = len(self.vocabulary), self.infiller
        counts = torch.from_numpy(np.bincount(examples.ids, minlength=words)) + 0.5
        self.rarity.copy_((counts.sum() / counts).log().clamp(max=_MOST_RARITY))
        self.rarity[UNKNOWN] = self.rarity.max()
        self.salience.copy_(style_salience(examples, words))
        self.sizes.copy_(torch.from_numpy(np.bincount(examples.styles)))
        classifiers = [self.style_classifier, self.marker]
        self.margins, self.plain = calibrate(self.settings, classifiers, self.salience, examples)
        if self.settings.margin is not None:
            self.margins.fill_(self.settings.margin)
        infiller.bias.copy_(-self.rarity[: infiller.outputs] / 2)
        if self.critic:
            self.critic.encoder.begin(files)
            # The infiller's embeddings start as the principal components of the encoder's.
            vectors = self.critic.encoder.vectors - self.critic.encoder.vectors.mean(0)
            common = vectors[: infiller.outputs]
            axes = torch.linalg.eigh(common.T @ common).eigenvectors
            main = vectors @ axes[:, -self.settings.embedding :]
            infiller.words.weight[:, : main.size(1)] = 0.2 * main / main.std()

    def phases(self, rows: int) -> list[Phase]:
        settings, balance = self.settings, self.sizes.mean() / self.sizes
        epochs = settings.epochs or scaled_epochs(rows, at_100k=5, most=12)
        self.infiller.dropout = settings.dropout_for(epochs)
        batch_size = settings.batch_size or scaled_batch_size(rows, 256)
        infill = Phase(
            "infill",
            self.infiller.losses,
            list(self.infiller.parameters()),
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.learning_rate,
            validations=0 if self.critic else 2,
            decay=settings.decay,
            weight_decay=0.05,
        )
        enough = max(_NGRAM_STEPS, math.ceil(_NGRAM_EPOCHS * rows / _NGRAM_BATCH))
        weigh = Phase(
            "weigh n-grams",
            partial(self.ngram_classifier.losses, balance, rows),
            list(self.ngram_classifier.parameters()),
            steps=min(enough, settings.max_steps or enough),
            batch_size=min(_NGRAM_BATCH, rows),
            learning_rate=0.06,
            validations=0,
            weight_decay=0.0,
        )
        if not self.critic:
            return [weigh, infill]
        epochs = settings.encoder_epochs or scaled_epochs(rows, at_100k=0.5, most=4)
        batch_size = settings.batch_size or scaled_batch_size(rows, 128)
        fine_tune = replace(
            infill,
            name="fine-tune",
            losses=partial(self.critic.losses, self.infiller, self.banned, self.salience, balance),
            parameters=[p for p in self.critic.parameters() if p.requires_grad],
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.encoder_rate,
            validations=1,
            weight_decay=0.01,
            may_skip_parameters=True,
        )
        return [weigh, infill, fine_tune]

    def attributions(self, batch: Batch) -> Tensor:
        if not self.critic:
            return super().attributions(batch)
        scorer, batch = self._scorer(batch)
        return masked_softmax(scorer.critic_output(batch).energies, batch.text)

    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """Those with at least half the highest attribution."""
        highest = attributions.masked_fill(locked, 0).amax(1, keepdim=True)
        return (attributions >= highest / 2) & batch.text & ~locked

    def probabilities(self, batch: Batch) -> Tensor:
        scorer, batch = self._scorer(batch)
        return scorer.probabilities(batch)

    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        settings = self.settings
        # Brackets, quotes and signs come in pairs or belong to numbers, so they stay too.
        locked = locked | ~(self.writable[batch.ids] | (batch.ids == UNKNOWN))
        # The less data, the less the small networks know, and the more the critic reads and counts.
        factor = 2 if self.critic and self.sizes.sum() < settings.few_rows else 1
        scale = factor * settings.strength_range ** (strength - DEFAULT_STRENGTH)
        breadth = settings.breadth or factor
        search = Search(*self._scorer(batch), locked, scale * settings.style_weight, breadth)
        return [
            [
                each.splices(offset, len(source.ids), self.vocabulary.decode)
                for each in found[:count]
            ]
            for found, source, offset in zip(
                search.run(), search.sources, search.offsets, strict=True
            )
        ]

    def _scorer(self, batch: Batch) -> tuple[Scorer, Batch]:
        """With a critic, each unknown word of the batch gets an id of its own."""
        unknown: dict[str, int] = {}
        if self.critic and batch.words:
            ids = batch.ids.tolist()
            for row, words, offset in zip(ids, batch.words, batch.offsets.tolist(), strict=True):
                for place, word in enumerate(words, offset):
                    if row[place] == UNKNOWN:
                        row[place] = len(self.vocabulary) + unknown.setdefault(word, len(unknown))
            batch = replace(batch, ids=torch.tensor(ids, device=self.device))
        return Scorer(self, list(unknown)), batch
