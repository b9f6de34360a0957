"""RACoLN's four losses, and rewriting with its decoder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from raytst.methods.base import DEFAULT_STRENGTH
from raytst.methods.settings import Range
from raytst.methods.word.greedy import GreedyMethod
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
from raytst.methods.word.templates import first_masks
from raytst.networks.batch import Batch, within
from raytst.networks.classifier import ClassifierSpec
from raytst.networks.columns import joined_steps
from raytst.networks.decoding import decode, shifted
from raytst.networks.layers import dropout, masked_softmax
from raytst.text import tokens
from raytst.text.edits import Splice
from raytst.text.vocabulary import BEGIN, END, MASK, Vocabulary
from raytst.training.phase import Loss, Phase, scaled_batch_size, scaled_epochs

_EXTRA_STEPS = 2  # how far past its source's length a transfer may run in training
_RANDOM_NOISE = 0.08  # with `noise`, the probability that any word is hidden
_STYLE_WORD = 0.5  # a word with this much attention is hidden as often as `noise` says
_SHOWN_ATTENTION = 0.25  # `mask` shows the tokens that are shrunk by more than this
# Above the default strength, words with more than `_HIDE_START * _HIDE_DECAY ** excess` of the
# highest attention are hidden. Without `noise`, attention is scaled by `_STRENGTH_RANGE ** excess`.
_HIDE_START, _HIDE_DECAY, _STRENGTH_RANGE = 1.45, 0.012, 16.0


class Racoln(GreedyMethod[RacolnSettings]):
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
        self, settings: RacolnSettings, vocabulary: Vocabulary, styles: Sequence[str]
    ) -> None:
        super().__init__(settings, vocabulary, styles)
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
    def style_mask(cls, settings: RacolnSettings, attributions: Tensor, text: Tensor) -> Tensor:
        return tempered(attributions, text, settings.tau)

    @classmethod
    def style_mask_settings(cls, settings: RacolnSettings) -> dict[str, Any]:
        return {"tau": settings.tau}

    def phases(self, rows: int) -> list[Phase]:
        settings = self.settings
        epochs = settings.epochs or scaled_epochs(rows, at_100k=0.45, most=6)
        warmup = settings.warmup_epochs
        if warmup is None:
            warmup = scaled_epochs(rows, at_100k=2.2, most=15)
        self.dropout = settings.dropout_for(warmup)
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
            learning_rate=2 * settings.learning_rate,  # reconstruction alone is stable at more
            validations=0,
        )
        return [warm_up, transfer]

    def encode(self, embedded: Tensor, attention: Tensor, ids: Tensor, lengths: Tensor) -> Source:
        embedded = dropout(embedded, self.dropout, self.training)
        attention = attention * self.settings.reverse_attention
        source: Source = self.encoder(embedded, attention, ids, lengths)
        return source

    def encode_batch(self, batch: Batch) -> Source:
        """Here a batch's `style_mask` is the marker's attention, the paper's alpha."""
        assert batch.style_mask is not None
        return self.encode(self.embedding(batch.ids), batch.style_mask, batch.ids, batch.lengths)

    def predict(
        self,
        source: Source,
        styles: Tensor,
        written: Tensor,
        kept: Tensor | None = None,
        logits: Tensor | None = None,
    ) -> Prediction:
        """What the decoder expects after each of `written`. `kept` is a given dropout mask."""
        embedded = self.embedding(written)
        embedded = (
            dropout(embedded, self.dropout, self.training) if kept is None else embedded * kept
        )
        style, table = self.stylizer(source.content, styles), self.embedding.weight
        prediction: Prediction = self.decoder(embedded, source, style, table, logits=logits)[0]
        return prediction

    def reconstruction(self, source: Source, batch: Batch, weight: float) -> Loss:
        """-log p(x | z, s): eq. 13 from the sentence's own z, and eq. 14 from its transfer's."""
        written, wanted = shifted(batch.ids, batch.lengths)
        losses = self.predict(source, batch.styles, written).losses_of(wanted, source)
        real = within(batch.lengths + 1, wanted.size(1))
        count = real.sum() if self.settings.normalise == "token" else len(batch)
        return Loss((losses * real).sum(), count, weight)

    def self_loss(self, batch: Batch, source: Source | None = None) -> Loss:
        """With `noise`, style words are hidden, so that the decoder learns to write its own."""
        if noise := self.settings.noise:
            assert batch.style_mask is not None
            probability = noise * (batch.style_mask / _STYLE_WORD).clamp(max=1)
            probability += _RANDOM_NOISE * batch.text
            hidden = torch.rand_like(probability) < probability
            source = self.encode_batch(replace(batch, ids=batch.ids.masked_fill(hidden, MASK)))
        weight = self.settings.lambda_self
        return self.reconstruction(source or self.encode_batch(batch), batch, weight)

    def soft_transfer(
        self, source: Source, batch: Batch, targets: Tensor
    ) -> tuple[Prediction, Tensor, Tensor]:
        """The greedy transfer's distributions, words and lengths.

        The words are found without gradients. One more pass over them then
        gives the gradients that step-by-step decoding would, at less cost. On a CPU that pass
        reuses the logits of the paper's decoder, which are most of its work.
        """
        steps = batch.ids.size(1) + _EXTRA_STEPS
        ones = self.embedding.weight.new_ones(len(batch), steps, self.settings.embedding)
        kept = dropout(ones, self.dropout, self.training)  # both passes must drop the same units
        with torch.no_grad():
            step = self._stepper(source, targets, kept)
            words, logits = [torch.full_like(targets, BEGIN)], []
            for position in range(steps):
                prediction = step(words[-1])
                if targets.is_cpu and not self.settings.pointer:
                    logits.append(prediction.logits)
                best = prediction.best(source)
                if position < batch.ids.size(1):
                    best = torch.where(position < batch.offsets, batch.ids[:, position], best)
                words.append(best)
            written = torch.stack(words, 1)
            lengths = (written[:, 1:] != END).cumprod(1).sum(1).maximum(batch.offsets + 1)
            lengths = lengths.minimum(batch.lengths + _EXTRA_STEPS)
        torch.clear_autocast_cache()  # older torch cached those weights without their gradients
        known = joined_steps(logits) if logits else None
        return self.predict(source, targets, written[:, :-1], kept, known), written[:, 1:], lengths

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """Transfer each sentence x to another style, and encode the result again (eq. 13-17)."""
        settings, rows = self.settings, len(batch)
        source, targets = self.encode_batch(batch), self.other_styles(batch.styles)
        prediction, words, lengths = self.soft_transfer(source, batch, targets)
        in_context = within(batch.offsets, words.size(1))

        # Soft sampling (section 3.5), for the encoder's embeddings and the classifier's at once.
        tables = torch.cat([self.embedding.weight, self.style_classifier.embedding.weight], 1)
        mixture, chosen = prediction.embedded(tables, source), embedding(words, tables)
        if settings.straight_through:  # a mixture can fool the classifier where no word would
            mixture = chosen.detach() + (mixture - mixture.detach())
        soft = torch.where(in_context[..., None], chosen, mixture)
        for_encoder, for_classifier = soft.tensor_split([settings.embedding], -1)

        style_logits = self.style_classifier.read(for_classifier, lengths).logits
        with torch.no_grad():  # the marker reads the greedy words, where the paper's are soft
            energies = self.marker(words, lengths).energies
            text = within(lengths, words.size(1)) & ~in_context
            attention = masked_softmax(energies / settings.tau, text)
        transferred = self.encode(for_encoder, attention, words, lengths)

        # Eq. 15 has no stopped gradient, and the authors' code has this one.
        distance = (transferred.content - source.content.detach()).float().square().sum()
        units = settings.content_width if settings.normalise == "token" else 1
        style = cross_entropy(style_logits, targets, reduction="sum")
        return {
            "self": self.self_loss(batch, source),  # eq. 13
            "cycle": self.reconstruction(transferred, batch, settings.lambda_cycle),  # eq. 14
            "content": Loss(distance, rows * units, settings.lambda_content),  # eq. 15
            "style": Loss(style, rows, settings.lambda_style),  # eq. 16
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

    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        attention = tempered(attributions, batch.text, self.settings.tau)
        return (attention > _SHOWN_ATTENTION) & ~locked

    def rewrite(self, batch: Batch, locked: Tensor, strength: Tensor) -> list[list[Splice]]:
        """Encode with reverse attention, and decode in the target style.

        At the default strength this is the paper's. Below it, attention fades to nothing.
        """
        settings, ids = self.settings, batch.ids
        attention = tempered(self.attributions(batch), batch.text, settings.tau) * ~locked
        excess = (strength - DEFAULT_STRENGTH)[:, None]
        if settings.noise:  # then it has learnt to fill masks
            share = _HIDE_START * _HIDE_DECAY**excess
            hidden = (attention > share * attention.amax(1, keepdim=True)) & (excess > 0)
            ids = ids.masked_fill(hidden, MASK)
        else:
            attention = (attention * _STRENGTH_RANGE ** excess.clamp(min=0)).clamp(max=1)
        attention = attention * (strength / DEFAULT_STRENGTH).clamp(max=1)[:, None]
        # The pointer gets the real ids, so the decoder can still copy a word that was hidden.
        source = self.encode(self.embedding(ids), attention, batch.ids, batch.lengths)
        step, words = self._stepper(source, batch.styles), len(self.vocabulary)
        return decode(lambda last: step(last).last(words, source), batch, locked, self.vocabulary)

    def first_mask_logits(self, batch: Batch) -> Tensor:
        """A mask has its word's attention, which tells the decoder how much style belongs there."""
        assert batch.style_mask is not None
        if not self.settings.noise:  # it has never read a mask, so reverse attention hides them
            batch = replace(batch, style_mask=batch.style_mask.masked_fill(batch.ids == MASK, 1))
        source = self.encode_batch(batch)
        written, at = shifted(batch.ids, batch.lengths)[0][:, :-1], first_masks(batch.ids)
        logits, copied = self.predict(source, batch.styles, written)
        if copied is None:
            return logits[at]
        step = Prediction(logits[at][:, None], copied[at][:, None])
        return step.last(len(self.vocabulary), source).log()

    def latent_spaces(self, texts: Sequence[str], targets: Sequence[int]) -> dict[str, np.ndarray]:
        """The two spaces of Figure 4."""
        batch = self.batch_of([tokens.words(text) for text in texts], [""] * len(texts), targets)
        attention = self.style_mask(self.settings, self.attributions(batch), batch.text)
        content = self.encode_batch(replace(batch, style_mask=attention)).content
        style = self.stylizer(content, batch.styles)
        return {"content space (z_x)": content.numpy(), "style space (z_s)": style.numpy()}
