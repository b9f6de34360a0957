"""The editor's training phases, and rewriting by search."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from raytst.methods.base import DEFAULT_STRENGTH, RunKind
from raytst.methods.settings import Range
from raytst.methods.word.editor.model import EditorModel, is_style_word
from raytst.methods.word.editor.scoring import Scorer
from raytst.methods.word.editor.search import Search
from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.batch import Batch
from raytst.networks.layers import masked_softmax
from raytst.stages.base import Store
from raytst.stages.encoder import EncoderFiles
from raytst.text.edits import Splice
from raytst.text.vocabulary import UNKNOWN
from raytst.training.examples import TrainingSet
from raytst.training.phase import Phase, scaled_batch_size, scaled_epochs

_NGRAM_EPOCHS, _NGRAM_STEPS, _NGRAM_BATCH = 5, 200, 2048  # it takes seconds, so no budget cuts it
_STRENGTH_RANGE = 12.0  # the factor on `style_weight` between strengths 0 and 1
_FEW_ROWS = 10_000


class Editor(EditorModel):
    name = "editor"
    settings_type = EditorSettings
    search_space = {
        "style_weight": Range(2.0, 12.0, log=True),
        "edit_cost": Range(3.0, 18.0),
        "remove_cost": Range(2.0, 10.0),
    }

    @classmethod
    def stages(cls, settings: EditorSettings, run: RunKind = RunKind()) -> dict[str, Any]:
        longest = 2 * settings.max_tokens + settings.rounds * settings.span + 5  # with a context
        encoder = {"encoder": EncoderFiles(settings.encoder, longest)} if settings.encoder else {}
        return encoder | super().stages(settings)

    @classmethod
    def enough_rows(cls, settings: EditorSettings) -> int:
        return 0 if settings.encoder else super().enough_rows(settings)

    @classmethod
    def untrained(cls, settings: EditorSettings, store: Store) -> tuple[Self, TrainingSet]:
        model, examples = super().untrained(settings, store)
        if settings.encoder:
            with store.files(cls.stages(settings)["encoder"]).local() as folder:
                model.start_from_encoder(folder)
        return model, examples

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
            validations=0 if self.reranker else 2,
            decay=settings.decay,
            weight_decay=0.05,
        )
        enough = max(_NGRAM_STEPS, math.ceil(_NGRAM_EPOCHS * rows / _NGRAM_BATCH))
        ngrams = Phase(
            "weigh n-grams",
            partial(self.ngram_classifier.losses, balance, rows),
            list(self.ngram_classifier.parameters()),
            steps=min(enough, settings.max_steps or enough),
            batch_size=min(_NGRAM_BATCH, rows),
            learning_rate=0.06,
            validations=0,
            weight_decay=0.0,
        )
        if not self.reranker:
            return [ngrams, infill]
        epochs = settings.encoder_epochs or scaled_epochs(rows, at_100k=0.5, most=4)
        batch_size = settings.batch_size or scaled_batch_size(rows, 128)
        fine_tune = replace(
            infill,
            name="fine-tune",
            losses=partial(
                self.reranker.losses, self.infiller, self.banned, self.salience, balance
            ),
            parameters=[p for p in self.reranker.parameters() if p.requires_grad],
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.encoder_rate,
            validations=1,
            weight_decay=0.01,
            may_skip_parameters=True,
        )
        return [ngrams, infill, fine_tune]

    def attributions(self, batch: Batch) -> Tensor:
        if not self.reranker:
            return super().attributions(batch)
        scorer, batch = self._scorer(batch)
        return masked_softmax(scorer.reranker_output(batch).energies, batch.text)

    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens with at least half the highest attribution."""
        highest = attributions.masked_fill(locked, 0).amax(1, keepdim=True)
        return (attributions >= highest / 2) & batch.text & ~locked

    def old_style_words(self, batch: Batch) -> Tensor:
        """By counts and n-grams, since this method's marker may attend to any word."""
        scores = Scorer(self, []).by_ngrams(batch.ids, batch.lengths, batch.styles).attributions
        return self.masked_tokens(scores, batch, ~batch.text) & (is_style_word(scores) > 0.5)

    def probabilities(self, batch: Batch) -> Tensor:
        scorer, batch = self._scorer(batch)
        return scorer.probabilities(batch)

    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        settings = self.settings
        # Brackets, quotes and signs come in pairs or belong to numbers, so they stay too.
        locked = locked | ~(self.writable[batch.ids] | (batch.ids == UNKNOWN))
        # Few rows teach the small networks little, so the search leans more on the reranker.
        factor = 2 if self.reranker and self.sizes.sum() < _FEW_ROWS else 1
        scale = factor * _STRENGTH_RANGE ** (strength - DEFAULT_STRENGTH)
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
        """With a reranker, each unknown word of the batch gets an id of its own."""
        unknown: dict[str, int] = {}
        if self.reranker and batch.words:
            ids = batch.ids.tolist()
            for row, words, offset in zip(ids, batch.words, batch.offsets.tolist(), strict=True):
                for place, word in enumerate(words, offset):
                    if row[place] == UNKNOWN:
                        row[place] = len(self.vocabulary) + unknown.setdefault(word, len(unknown))
            batch = replace(batch, ids=torch.tensor(ids, device=self.device))
        return Scorer(self, list(unknown)), batch
