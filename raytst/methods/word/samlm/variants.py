"""The two encoder-decoder variants of section 2."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn

from raytst.methods.word.samlm.model import Generator
from raytst.methods.word.samlm.settings import SamlmSettings
from raytst.methods.word.templates import first_masks
from raytst.networks.batch import Batch, within
from raytst.networks.decoding import decode, shifted
from raytst.networks.words import Places, token_losses
from raytst.text.edits import Splice
from raytst.text.vocabulary import Vocabulary
from raytst.training.phase import Loss


class Generators(nn.Module):
    """One generator for all styles (Generational), or one for each (Ensemble)."""

    def __init__(self, settings: SamlmSettings, vocabulary: Vocabulary, styles: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        count = styles if settings.variant == "ensemble" else 1
        self.members = nn.ModuleList(
            Generator(settings, len(vocabulary), styles) for _ in range(count)
        )

    def loss(self, masked: Tensor, batch: Batch) -> Loss:
        totals = []
        for member, own in self._members_with_rows(batch):
            # A GPU reads every row and counts only its own: choosing rows would wait for the host.
            rows = own.nonzero()[:, 0] if own.is_cpu else torch.arange(len(own), device=own.device)
            if not len(rows):
                continue
            part = batch[rows]
            inputs, wanted = shifted(part.ids, part.lengths)
            memory = member.encoder(masked[rows], part.lengths, part.styles)
            at = Places.of(within(part.lengths + 1, inputs.size(1)) & own[rows, None])
            logits = member.encoder.logits(at.take(member(inputs, memory, part.lengths)))
            totals.append((token_losses(logits, at.take(wanted)) * at.weight).sum())
        return Loss(torch.stack(totals).sum(), (batch.lengths + 1).sum())

    def rewrite(self, masked: Tensor, batch: Batch, locked: Tensor) -> list[list[Splice]]:
        found: dict[int, list[Splice]] = {}
        for member, own in self._members_with_rows(batch):
            if not len(rows := own.nonzero()[:, 0]):
                continue
            splices = self._generate(member, masked[rows], batch[rows], locked[rows])
            found.update(zip(rows.tolist(), splices, strict=True))
        return [found[row] for row in range(len(batch))]

    def first_mask_logits(self, batch: Batch) -> Tensor:
        logits = torch.empty(len(batch), len(self.vocabulary), device=batch.ids.device)
        for member, own in self._members_with_rows(batch):
            if len(part := batch[own]):
                memory = member.encoder(part.ids, part.lengths, part.styles)
                states = member(shifted(part.ids, part.lengths)[0][:, :-1], memory, part.lengths)
                logits[own] = member.encoder.logits(states[first_masks(part.ids)])
        return logits

    def _generate(
        self, member: Generator, masked: Tensor, batch: Batch, locked: Tensor
    ) -> list[list[Splice]]:
        memory = member.encoder(masked, batch.lengths, batch.styles)
        written: list[Tensor] = []

        def step(last: Tensor) -> Tensor:
            written.append(last)
            states = member(torch.stack(written, 1), memory, batch.lengths)
            return member.encoder.logits(states[:, -1])

        return decode(step, batch, locked, self.vocabulary)

    def _members_with_rows(self, batch: Batch) -> Iterator[tuple[Generator, Tensor]]:
        for index, member in enumerate(self.members):
            yield cast(Generator, member), batch.styles % len(self.members) == index
