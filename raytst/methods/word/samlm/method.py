"""SA-MLM's training phases, and rewriting by masking and filling."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from raytst.methods.base import DEFAULT_STRENGTH
from raytst.methods.settings import Range
from raytst.methods.word.greedy import GreedyMethod
from raytst.methods.word.samlm.masking import style_mask
from raytst.methods.word.samlm.model import Block, StyleAwareEncoder
from raytst.methods.word.samlm.settings import PAPER, SamlmSettings
from raytst.methods.word.samlm.variants import Generators
from raytst.methods.word.templates import first_masks
from raytst.networks.attribution import Attribution
from raytst.networks.batch import Batch
from raytst.networks.classifier import ClassifierSpec
from raytst.networks.words import Places, token_losses
from raytst.text.edits import Splice
from raytst.text.vocabulary import MASK, Vocabulary
from raytst.training.phase import Loss, Phase, scaled_batch_size, scaled_epochs

_STRENGTH_RANGE = 9.0  # the factor on the baseline of eq. 1 between strengths 1 and 0
_NEVER = -1e4  # a logit that is finite in float16 too


class Samlm(GreedyMethod[SamlmSettings]):
    name = "samlm"
    settings_type = SamlmSettings
    paper = PAPER
    search_space = {"lambda_eps": Range(0.0, 5.0)}
    banned: Tensor  # [words], added to the logits of what may not be written

    def __init__(
        self, settings: SamlmSettings, vocabulary: Vocabulary, styles: Sequence[str]
    ) -> None:
        super().__init__(settings, vocabulary, styles)
        if settings.variant == "encoder":
            self.encoder = StyleAwareEncoder(settings, len(vocabulary), len(styles))
            self.head = (
                nn.Linear(settings.width, len(styles)) if settings.critic == "head" else None
            )
        else:
            self.generators = Generators(settings, vocabulary, len(styles))
        self.register_buffer(
            "banned", _NEVER * ~torch.tensor(vocabulary.writable), persistent=False
        )

    @classmethod
    def helper_specs(cls, settings: SamlmSettings) -> dict[str, ClassifierSpec]:
        specs = super().helper_specs(settings)
        diverse = settings.attribution == "explainable_attention"
        specs["marker"] = replace(
            specs["marker"],
            cell="lstm",
            bidirectional=False,
            width=2 * settings.classifier_width,
            lambda_con=settings.lambda_con if diverse else 0.0,
            two_sided=diverse and settings.steer_marker,
        )
        return specs

    @classmethod
    def attribution(cls, settings: SamlmSettings) -> Attribution:
        return settings.attribution

    @classmethod
    def style_mask(cls, settings: SamlmSettings, attributions: Tensor, text: Tensor) -> Tensor:
        return style_mask(attributions, text, text, settings.lambda_eps).float()

    @classmethod
    def style_mask_settings(cls, settings: SamlmSettings) -> dict[str, Any]:
        return {"lambda_eps": settings.lambda_eps}

    def phases(self, rows: int) -> list[Phase]:
        settings = self.settings
        epochs = settings.epochs or scaled_epochs(rows, at_100k=3, most=30)
        for block in self.modules():
            if isinstance(block, Block):
                block.dropout = settings.dropout_for(epochs)
        batch_size = settings.batch_size or scaled_batch_size(rows, 256)
        reconstruct = Phase(
            "reconstruct",
            self.losses,
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            steps=settings.steps(epochs, rows, batch_size),
            batch_size=batch_size,
            learning_rate=settings.learning_rate,
            validations=2,
            decay=settings.decay,
            clip=settings.reconstruction_clip,
            weight_decay=settings.weight_decay,
            may_skip_parameters=settings.variant == "ensemble",
        )
        if not (finetune := settings.finetune_epochs_after(epochs)):
            return [reconstruct]
        return [
            reconstruct,
            replace(
                reconstruct,
                name="fine-tune",
                losses=partial(self.losses, finetune=True),
                steps=settings.steps(finetune, rows, batch_size),
                learning_rate=settings.finetune_rate,
                clip=settings.finetune_clip,
                validations=4,
            ),
        ]

    def losses(self, batch: Batch, finetune: bool = False) -> dict[str, Loss]:
        """Reconstruct the masked sentence in its own style (section 5.4), and then fine-tune.

        The paper masks the tokens with a surplus. `fast` leaves some, and masks a few others.
        """
        settings = self.settings
        assert batch.style_mask is not None
        surplus = batch.style_mask > 0
        probability = torch.where(surplus, settings.keep_masks, settings.random_masks)
        masked = (torch.rand_like(probability) < probability) & batch.text
        ids = batch.ids.masked_fill(masked, MASK)
        if settings.variant != "encoder":
            return {"reconstruction": self.generators.loss(ids, batch)}

        at = Places.of(masked if settings.loss_at == "masks" else batch.text)
        if self.head is None:
            states = self.encoder(ids, batch.lengths, batch.styles, at)
        else:
            everywhere = self.encoder(ids, batch.lengths, batch.styles)[:, 1:]
            states = at.take(everywhere)
        total = (token_losses(self.encoder.logits(states), at.take(batch.ids)) * at.weight).sum()
        losses = {"reconstruction": Loss(total, at.weight.sum())}
        if self.head is not None:
            logits = self.head(_mean(everywhere, batch).detach())
            losses["head"] = Loss(cross_entropy(logits, batch.styles, reduction="sum"), len(batch))
        if finetune:
            targets = self.other_styles(batch.styles)
            style_losses = self._against_classifier if self.head is None else self._against_head
            losses |= style_losses(batch, surplus, targets)
        return losses

    def _against_head(self, batch: Batch, surplus: Tensor, targets: Tensor) -> dict[str, Loss]:
        """Section 5.5: the encoder wants the head to see the target, and the head resists."""
        assert self.head is not None
        states = self.encoder(batch.ids.masked_fill(surplus, MASK), batch.lengths, targets)
        mean = _mean(states[:, 1:], batch)
        fixed = linear(mean, self.head.weight.detach(), self.head.bias.detach())
        style = cross_entropy(fixed, targets, reduction="sum")
        resist = cross_entropy(self.head(mean.detach()), batch.styles, reduction="sum")
        return {
            "style": Loss(style, len(batch), self.settings.lambda_sta),
            "adversary": Loss(resist, len(batch)),
        }

    def _against_classifier(
        self, batch: Batch, surplus: Tensor, targets: Tensor
    ) -> dict[str, Loss]:
        """The frozen style classifier reads the rewrite, with a mixture of words at each mask."""
        at = Places.of(surplus)
        states = self.encoder(batch.ids.masked_fill(surplus, MASK), batch.lengths, targets, at)
        mixture = (self.encoder.logits(states) + self.banned).softmax(-1)  # [masks, words]
        embedded = at.put(
            mixture @ self.style_classifier.embedding.weight,
            self.style_classifier.embedding(batch.ids),
        )
        logits = self.style_classifier.read(embedded, batch.lengths).logits
        style = cross_entropy(logits, targets, reduction="sum")
        return {"style": Loss(style, len(batch), self.settings.lambda_sta)}

    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        return style_mask(attributions, batch.text, batch.text & ~locked, self.settings.lambda_eps)

    def rewrite(self, batch: Batch, locked: Tensor, strength: Tensor) -> list[list[Splice]]:
        """Mask the surplus, and fill it in the target style. Strength moves the baseline."""
        scale = _STRENGTH_RANGE ** (DEFAULT_STRENGTH - strength)
        lambda_eps = (1 + self.settings.lambda_eps) * scale - 1
        masked = style_mask(self.attributions(batch), batch.text, batch.text & ~locked, lambda_eps)
        ids = batch.ids.masked_fill(masked, MASK)
        if self.settings.variant != "encoder":
            return self.generators.rewrite(ids, batch, locked)

        ids = self._fill(ids, batch)
        splices: list[list[Splice]] = [[] for _ in range(len(batch))]
        changed = ids != batch.ids
        offsets, words = batch.offsets.tolist(), self.vocabulary.decode(ids[changed].tolist())
        for (row, column), word in zip(changed.nonzero().tolist(), words, strict=True):
            place = column - offsets[row]
            splices[row].append(Splice(place, place + 1, (word,)))
        return splices

    def first_mask_logits(self, batch: Batch) -> Tensor:
        if self.settings.variant != "encoder":
            return self.generators.first_mask_logits(batch)
        at = Places.of(first_masks(batch.ids))
        states = self.encoder(batch.ids, batch.lengths, batch.styles, at)
        return self.encoder.logits(states[at.weight > 0])

    def _fill(self, ids: Tensor, batch: Batch) -> Tensor:
        """Fill the masks in rounds, so that later words are chosen knowing the earlier ones."""
        for rounds_left in range(self.settings.fill_rounds, 0, -1):
            rows = (ids == MASK).any(1)
            part, open_ = ids[rows], ids[rows] == MASK
            if not len(part):
                break
            at = Places.of(open_)
            states = self.encoder(part, batch.lengths[rows], batch.styles[rows], at)
            logits = self.encoder.logits(states[at.weight > 0]).add_(self.banned)
            if rounds_left == 1:
                ids[rows] = part.index_put((open_,), logits.argmax(-1))
                break
            confidence, words = logits.softmax(-1).max(-1)
            order = torch.full_like(part, -1, dtype=confidence.dtype).index_put(
                (open_,), confidence
            )
            rank = order.argsort(dim=1, descending=True, stable=True).argsort(1)
            now = rank < (open_.sum(1, keepdim=True) / rounds_left).ceil()
            ids[rows] = torch.where(now, part.index_put((open_,), words), part)
        return ids


def _mean(states: Tensor, batch: Batch) -> Tensor:
    return (states * batch.real[..., None]).sum(1) / batch.lengths[:, None]
