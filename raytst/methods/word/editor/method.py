"""The editor's training phases, and rewriting by search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.methods.settings import Range
from raytst.methods.word.editor.calibration import calibrate
from raytst.methods.word.editor.critic import Critic
from raytst.methods.word.editor.evidence import Evidence
from raytst.methods.word.editor.infiller import Infiller
from raytst.methods.word.editor.moves import Moves
from raytst.methods.word.editor.panel import Panel
from raytst.methods.word.editor.search import Search
from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.batch import Batch
from raytst.networks.layers import masked_softmax
from raytst.text.edits import Splice
from raytst.text.vocabulary import SPECIALS, UNKNOWN, Vocabulary
from raytst.training.examples import Examples
from raytst.training.phase import Phase, scaled_batch_size, scaled_epochs
from raytst.training.salience import style_salience

_REACH = 12  # factor on the style's weight between strength 0 and strength 1


class Editor(Method[EditorSettings]):
    name = "editor"
    settings_type = EditorSettings
    paper = None
    search_space = {
        "style_weight": Range(2.0, 12.0, log=True),
        "edit_cost": Range(3.0, 18.0),
        "remove_cost": Range(2.0, 10.0),
    }
    writable: Tensor  # [words]
    marks: Tensor  # [words], true for punctuation
    rarity: Tensor  # [words]
    lean: Tensor  # [styles, words]
    sizes: Tensor  # [styles], the training rows of each
    margins: Tensor  # [styles]
    plain: Tensor  # [styles]

    def __init__(
        self,
        settings: EditorSettings,
        vocabulary: Vocabulary,
        styles: Sequence[str],
        assets: Mapping[str, bytes] | None = None,
    ) -> None:
        super().__init__(settings, vocabulary, styles, assets)
        words = len(vocabulary)
        self.evidence = Evidence(words, len(styles))
        self.infiller = Infiller(settings, words, len(styles))
        self.critic = Critic(self.assets, vocabulary, len(styles)) if settings.encoder else None
        self.reads_any_word = bool(self.critic)
        self.register_buffer("writable", torch.tensor(vocabulary.writable), persistent=False)
        marks = [False] * SPECIALS + [not any(map(str.isalpha, word)) for word in vocabulary.words]
        self.register_buffer("marks", torch.tensor(marks), persistent=False)
        self.register_buffer("rarity", torch.zeros(words))
        self.register_buffer("lean", torch.zeros(len(styles), words))
        self.register_buffer("sizes", torch.ones(len(styles)))
        self.register_buffer("margins", torch.full((len(styles),), 3.0))
        self.register_buffer("plain", torch.zeros(len(styles)))

    @classmethod
    def pretrained(cls, settings: EditorSettings) -> tuple[str, int] | None:
        longest = 2 * settings.max_tokens + settings.rounds * settings.span + 5
        return (settings.encoder, longest) if settings.encoder else None

    @classmethod
    def style_mask(cls, settings: EditorSettings, scores: Tensor, text: Tensor) -> Tensor:
        return scores

    @classmethod
    def style_mask_settings(cls, settings: EditorSettings) -> dict[str, Any]:
        return {}

    @torch.no_grad()
    def begin(self, examples: Examples, pretrained: Mapping[str, bytes]) -> None:
        words, infiller = len(self.vocabulary), self.infiller
        counts = torch.from_numpy(np.bincount(examples.ids, minlength=words)) + 0.5
        self.rarity.copy_((counts.sum() / counts).log().clamp(max=10))
        self.rarity[UNKNOWN] = self.rarity.max()
        self.lean.copy_(style_salience(examples, words))
        self.sizes.copy_(torch.from_numpy(np.bincount(examples.styles)))
        self.margins, self.plain = calibrate(
            [self.style_classifier, self.marker], self.lean, examples
        )
        if self.settings.margin is not None:
            self.margins.fill_(self.settings.margin)
        infiller.bias.copy_(-self.rarity[: infiller.outputs] / 2)
        if self.critic:
            self.critic.encoder.begin(pretrained)
            vectors = self.critic.encoder.vectors - self.critic.encoder.vectors.mean(0)
            common = vectors[: infiller.outputs]
            axes = torch.linalg.eigh(common.T @ common).eigenvectors
            main = vectors @ axes[:, -self.settings.embedding :]
            infiller.words.weight[:, : main.size(1)] = 0.2 * main / main.std()

    def phases(self, rows: int) -> list[Phase]:
        settings, balance = self.settings, self.sizes.mean() / self.sizes
        epochs = settings.epochs or scaled_epochs(rows, at_100k=5, most=12)
        self.infiller.dropout = (
            min(0.35, 0.03 * epochs) if settings.dropout is None else settings.dropout
        )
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
        enough = max(200, math.ceil(5 * rows / 2048))  # it takes seconds, so no budget shortens it
        weigh = Phase(
            "weigh n-grams",
            partial(self.evidence.losses, balance, rows),
            list(self.evidence.parameters()),
            steps=min(enough, settings.max_steps or enough),
            batch_size=min(2048, rows),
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
            losses=partial(self.critic.losses, self.infiller, self._banned(), self.lean, balance),
            parameters=[p for p in self.critic.parameters() if p.requires_grad],
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.encoder_rate,
            validations=1,
            weight_decay=0.01,
            may_skip_parameters=True,
        )
        return [weigh, infill, fine_tune]

    def scores(self, batch: Batch) -> Tensor:
        if not self.critic:
            return super().scores(batch)
        panel, batch = self._panel(batch)
        return masked_softmax(panel.opinion(batch).energies, batch.text)

    def masked_tokens(self, scores: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        return (
            (scores >= scores.masked_fill(locked, 0).amax(1, keepdim=True) / 2)
            & batch.text
            & ~locked
        )

    def probabilities(self, batch: Batch) -> Tensor:
        panel, batch = self._panel(batch)
        return panel.probabilities(batch)

    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        # Brackets, quotes and signs come in pairs or belong to numbers, so they stay too.
        locked = locked | ~(self.writable[batch.ids] | (batch.ids == UNKNOWN))
        panel, batch = self._panel(batch)
        # The less data, the less the small networks know, and the more the critic reads and counts.
        factor = 2 if self.critic and self.sizes.sum() < 10_000 else 1
        moves = Moves(panel, self.rarity, self._banned(), self.settings.breadth or factor)
        weights = factor * self.settings.style_weight * _REACH ** (strength - DEFAULT_STRENGTH)
        search = Search(moves, batch, locked, weights)
        return [
            [
                draft.splices(offset, len(source.ids), self.vocabulary.decode)
                for draft in drafts[:count]
            ]
            for drafts, source, offset in zip(
                search.run(), search.sources, search.offsets, strict=True
            )
        ]

    def _banned(self) -> Tensor:
        return torch.where((self.writable & ~self.marks)[: self.infiller.outputs], 0, -torch.inf)

    def _panel(self, batch: Batch) -> tuple[Panel, Batch]:
        """The panel, and the batch with an id of its own for each word that is not known."""
        strangers: dict[str, int] = {}
        if self.critic and batch.words:
            ids = batch.ids.tolist()
            for row, words, offset in zip(ids, batch.words, batch.offsets.tolist(), strict=True):
                for place, word in enumerate(words, offset):
                    if row[place] == UNKNOWN:
                        row[place] = len(self.vocabulary) + strangers.setdefault(
                            word, len(strangers)
                        )
            batch = replace(batch, ids=torch.tensor(ids, device=self.device))
        guides = [self.style_classifier, self.marker]
        return Panel(
            self.settings,
            self.evidence,
            guides,
            self.infiller,
            self.critic,
            self.lean,
            self.marks,
            self.margins,
            self.plain,
            list(strangers),
        ), batch
