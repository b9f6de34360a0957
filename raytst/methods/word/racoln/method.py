"""RACoLN's four losses, and rewriting with its decoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.methods.settings import Range
from raytst.methods.word.racoln.model import (
    Decoder,
    Encoder,
    Prediction,
    Source,
    StyleEmbedding,
    Stylizer,
    tempered,
)
from raytst.methods.word.racoln.settings import PAPER, RacolnSettings
from raytst.networks.batch import Batch, within
from raytst.networks.classifier import ClassifierSpec
from raytst.networks.decoding import decode, shifted
from raytst.networks.layers import dropout, masked_softmax
from raytst.text.edits import Splice
from raytst.text.vocabulary import BEGIN, END, MASK, Vocabulary
from raytst.training.phase import Loss, Phase, scaled_batch_size, scaled_epochs

_EXTRA_STEPS = 2  # how far past its source's length a transfer may run in training
_RANDOM_NOISE = 0.08  # with `noise`, the chance that any word is hidden


class Racoln(Method[RacolnSettings]):
    name = "racoln"
    settings_type = RacolnSettings
    paper = PAPER
    search_space = {
        "lambda_self": Range(0.3, 2.0, log=True),
        "lambda_cycle": Range(0.05, 1.5, log=True),
        "lambda_content": Range(0.1, 3.0, log=True),
        "lambda_style": Range(0.02, 1.0, log=True),
        "tau": Range(0.2, 1.5, log=True),
    }

    def __init__(
        self,
        settings: RacolnSettings,
        vocabulary: Vocabulary,
        styles: Sequence[str],
        assets: Mapping[str, bytes] | None = None,
    ) -> None:
        super().__init__(settings, vocabulary, styles, assets)
        self.dropout = 0.0
        self.embedding = nn.Embedding(len(vocabulary), settings.embedding)
        nn.init.normal_(self.embedding.weight, std=0.3)
        self.encoder = Encoder(settings)
        self.stylizer = (Stylizer if settings.stylizer else StyleEmbedding)(settings, len(styles))
        self.decoder = Decoder(settings, len(vocabulary))

    @classmethod
    def helper_specs(cls, settings: RacolnSettings) -> dict[str, ClassifierSpec]:
        specs = super().helper_specs(settings)
        changes: dict[str, Any] = {
            "lambda_con": settings.lambda_con,
            "two_sided": settings.steer_marker,
        }
        return specs | {"marker": replace(specs["marker"], **changes)}

    @classmethod
    def style_mask(cls, settings: RacolnSettings, scores: Tensor, text: Tensor) -> Tensor:
        return tempered(scores, text, settings.tau)

    @classmethod
    def style_mask_settings(cls, settings: RacolnSettings) -> dict[str, Any]:
        return {"tau": settings.tau}

    def phases(self, rows: int) -> list[Phase]:
        settings = self.settings
        epochs = settings.epochs or scaled_epochs(rows, at_100k=0.45, most=6)
        warmup = settings.warmup_epochs
        if warmup is None:
            warmup = scaled_epochs(rows, at_100k=2.2, most=15)
        self.dropout = 0.15 * (warmup > 4) if settings.dropout is None else settings.dropout
        batch_size = settings.batch_size or scaled_batch_size(rows, 128)
        transfer = Phase(
            "transfer",
            self.losses,
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.transfer_rate,
            validations=4,
            decay=settings.decay,
            clip=settings.clip,
            weight_decay=0.0,
        )
        if not warmup:
            return [transfer]
        warm_up = replace(
            transfer,
            name="warm-up",
            losses=lambda batch: {"self": self.self_loss(batch)},
            steps=settings.steps(warmup, rows, batch_size),
            learning_rate=2 * settings.learning_rate,
            validations=0,
        )
        return [warm_up, transfer]

    def encode(self, embedded: Tensor, attention: Tensor, ids: Tensor, lengths: Tensor) -> Source:
        embedded = dropout(embedded, self.dropout, self.training)
        attention = attention * self.settings.reverse_attention
        source: Source = self.encoder(embedded, attention, ids, lengths)
        return source

    def encode_batch(self, batch: Batch) -> Source:
        assert batch.style_mask is not None
        return self.encode(self.embedding(batch.ids), batch.style_mask, batch.ids, batch.lengths)

    def predict(self, source: Source, styles: Tensor, written: Tensor) -> Prediction:
        """What the decoder expects after each of `written`."""
        embedded = dropout(self.embedding(written), self.dropout, self.training)
        style = self.stylizer(source.content, styles)
        prediction: Prediction = self.decoder(embedded, source, style, self.embedding.weight)[0]
        return prediction

    def reconstruction(self, source: Source, batch: Batch, weight: float) -> Loss:
        """-log p(x | z, s): eq. 13 from the sentence's own z, and eq. 14 from its transfer's."""
        written, wanted = shifted(batch.ids, batch.lengths)
        surprise = self.predict(source, batch.styles, written).surprise(wanted, source)
        real = within(batch.lengths + 1, wanted.size(1))
        count = real.sum() if self.settings.normalise == "token" else len(batch)
        return Loss((surprise * real).sum(), count, weight)

    def self_loss(self, batch: Batch, source: Source | None = None) -> Loss:
        """With `noise`, style words are hidden, so that the decoder learns to write its own."""
        if noise := self.settings.noise:
            assert batch.style_mask is not None
            chance = noise * (2 * batch.style_mask).clamp(max=1) + _RANDOM_NOISE * batch.text
            hidden = torch.rand_like(chance) < chance
            source = self.encode_batch(replace(batch, ids=batch.ids.masked_fill(hidden, MASK)))
        weight = self.settings.lambda_self
        return self.reconstruction(source or self.encode_batch(batch), batch, weight)

    def soft_transfer(
        self, source: Source, batch: Batch, targets: Tensor
    ) -> tuple[Prediction, Tensor, Tensor]:
        """The greedy transfer's distributions, words and lengths.

        The words and their logits are found without gradients. One more pass over them then
        gives the gradients that step-by-step decoding would, at less cost.
        """
        steps = batch.ids.size(1) + _EXTRA_STEPS
        ones = self.embedding.weight.new_ones(len(batch), steps, self.settings.embedding)
        kept = dropout(ones, self.dropout, self.training)  # both passes must drop the same units
        with torch.no_grad():
            step = self._stepper(source, targets, kept)
            words, logits = [torch.full_like(targets, BEGIN)], []
            for position in range(steps):
                prediction = step(words[-1])
                best = prediction.best(source)
                if position < batch.ids.size(1):
                    best = torch.where(position < batch.offsets, batch.ids[:, position], best)
                words.append(best)
                logits.append(prediction.logits)
            written = torch.stack(words, 1)
            lengths = (written[:, 1:] != END).cumprod(1).sum(1).maximum(batch.offsets + 1)
            lengths = lengths.minimum(batch.lengths + _EXTRA_STEPS)
        torch.clear_autocast_cache()  # older torch cached those weights without their gradients
        embedded, style = (
            self.embedding(written[:, :-1]) * kept,
            self.stylizer(source.content, targets),
        )
        prediction, _ = self.decoder(
            embedded, source, style, self.embedding.weight, known=torch.cat(logits, 1)
        )
        return prediction, written[:, 1:], lengths

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """Eq. 13-17."""
        settings, rows = self.settings, len(batch)
        source, targets = self.encode_batch(batch), self.other_styles(batch.styles)
        prediction, words, lengths = self.soft_transfer(source, batch, targets)
        in_context = within(batch.offsets, words.size(1))

        tables = torch.cat([self.embedding.weight, self.style_classifier.embedding.weight], 1)
        mixture, chosen = prediction.embedded(tables, source), embedding(words, tables)
        if settings.straight_through:  # a mixture can fool the guide where no word would
            mixture = chosen.detach() + (mixture - mixture.detach())
        soft = torch.where(in_context[..., None], chosen, mixture)

        verdict = self.style_classifier.read(soft[..., settings.embedding :], lengths).logits
        with torch.no_grad():
            energies = self.marker(words, lengths).energies
            text = within(lengths, words.size(1)) & ~in_context
            attention = masked_softmax(energies / settings.tau, text)
        back = self.encode(soft[..., : settings.embedding], attention, words, lengths)
        distance = (back.content - source.content.detach()).float().square().sum()
        units = settings.content_width if settings.normalise == "token" else 1
        style = cross_entropy(verdict, targets, reduction="sum")
        return {
            "self": self.self_loss(batch, source),
            "cycle": self.reconstruction(back, batch, settings.lambda_cycle),
            "content": Loss(distance, rows * units, settings.lambda_content),
            "style": Loss(style, rows, settings.lambda_style),
        }

    def _stepper(
        self, source: Source, styles: Tensor, kept: Tensor | None = None
    ) -> Callable[[Tensor], Prediction]:
        style = self.stylizer(source.content, styles)
        state, position = None, 0

        def step(last: Tensor) -> Prediction:
            nonlocal state, position
            embedded = self.embedding(last[:, None]) * (
                1 if kept is None else kept[:, position, None]
            )
            prediction: Prediction
            prediction, state = self.decoder(
                embedded, source, style, self.embedding.weight, state, position
            )
            position += 1
            return prediction

        return step

    def masked_tokens(self, scores: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens that reverse attention shrinks by more than a quarter."""
        return (tempered(scores, batch.text, self.settings.tau) > 0.25) & ~locked

    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        return [[splices] for splices in self.rewrite(batch, locked, strength)]

    def rewrite(self, batch: Batch, locked: Tensor, strength: Tensor) -> list[list[Splice]]:
        attention = tempered(self.scores(batch), batch.text, self.settings.tau) * ~locked
        excess = (strength - DEFAULT_STRENGTH)[:, None]
        ids = batch.ids
        if self.settings.noise:
            # Above the default, words are hidden outright, from the most marked downwards.
            floor = attention.amax(1, keepdim=True) * 1.45 * 0.012**excess
            ids = ids.masked_fill((attention > floor) & (excess > 0), MASK)
        attention = attention * (1 + 2 * excess.clamp(max=0))
        if not self.settings.noise:
            attention = (attention * 16 ** excess.clamp(min=0)).clamp(max=1)
        source = self.encode(self.embedding(ids), attention, batch.ids, batch.lengths)
        step, words = self._stepper(source, batch.styles), len(self.vocabulary)
        return decode(lambda last: step(last).last(words, source), batch, locked, self.vocabulary)

    def spaces(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """z_x, and z_s for the styles in `batch.styles`: the two spaces of Figure 4."""
        marks = self.style_mask(self.settings, self.scores(batch), batch.text)
        content = self.encode_batch(replace(batch, style_mask=marks)).content
        return content, self.stylizer(content, batch.styles)
