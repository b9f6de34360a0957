"""Both papers' models as a careful researcher would write them, to measure raytst against.

Eager float32, stock layers, padded batches, logits at every position, and a decoder that samples
step by step. Each takes its weights from raytst's model, so that tests can show that the two
compute the same losses and gradients.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm, pad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from raytst.networks.batch import Batch
from raytst.rewriter import Rewrite
from raytst.text.edits import Edit, apply_edits
from raytst.text.tokens import tokenize
from raytst.text.vocabulary import BEGIN, END, MASK


def padding(lengths: Tensor, time: int) -> Tensor:
    return torch.arange(time, device=lengths.device) >= lengths[:, None]


def stock(*directions: Any) -> nn.RNNBase:
    first = directions[0]
    kind = nn.LSTM if isinstance(first, nn.LSTM) else nn.GRU
    layer = kind(
        first.input_size, first.hidden_size, batch_first=True, bidirectional=len(directions) > 1
    )
    layer.load_state_dict(
        {
            name + suffix: tensor
            for suffix, direction in zip(("", "_reverse"), directions, strict=False)
            for name, tensor in direction.state_dict().items()
        }
    )
    return layer


def run_packed(layer: nn.RNNBase, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    packed = pack_padded_sequence(inputs, lengths.cpu(), batch_first=True, enforce_sorted=False)
    states, last = layer(packed)
    return pad_packed_sequence(states, batch_first=True, total_length=inputs.size(1))[0], last


class Classifier(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.embedding, self.project, self.query, self.output = copy.deepcopy(
            [ours.embedding, ours.project, ours.query, ours.output]
        )
        self.recurrent = stock(*ours.recurrent.directions)
        self.requires_grad_(False)

    def forward(self, embedded: Tensor, lengths: Tensor, tau: float = 1.0) -> tuple[Tensor, Tensor]:
        """The logits, and the attention at temperature τ."""
        states = run_packed(self.recurrent, embedded, lengths)[0]
        energies = self.query(self.project(states).tanh())[..., 0]
        energies = energies.masked_fill(padding(lengths, embedded.size(1)), -torch.inf)
        sentence = (energies.softmax(-1)[..., None] * states).sum(1)
        return self.output(sentence), (energies / tau).softmax(-1)


class Samlm(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.settings, self.vocabulary, self.names = ours.settings, ours.vocabulary, ours.styles
        self.marker, self.style_classifier = (
            Classifier(ours.marker),
            Classifier(ours.style_classifier),
        )
        encoder = copy.deepcopy(ours.encoder)
        self.words, self.styles, self.positions = encoder.words, encoder.styles, encoder.positions
        self.norm, self.output = encoder.norm, encoder.projection
        self.output.bias = encoder.bias
        self.layers = nn.ModuleList(map(self._layer, encoder.blocks))
        self.register_buffer("banned", ours.banned.clone())

    def _layer(self, block: Any) -> nn.Module:
        size = self.settings
        layer = nn.TransformerEncoderLayer(
            size.width, size.heads, size.feedforward, 0.0, batch_first=True, norm_first=True
        )
        layer.dropout1.p = layer.dropout2.p = size.dropout  # the two places where raytst has it
        (attention,), (layer.norm1, layer.norm2) = block.attentions, block.norms
        layer.linear1, layer.linear2 = block.expand, block.contract
        layer.self_attn.out_proj = attention.output
        for name in ("weight", "bias"):
            parts = [getattr(part, name) for part in (attention.query, attention.key_value)]
            setattr(layer.self_attn, f"in_proj_{name}", nn.Parameter(torch.cat(parts)))
        return layer

    def forward(self, ids: Tensor, lengths: Tensor, styles: Tensor) -> Tensor:
        words = self.words(ids) + self.positions.weight[: ids.size(1)]
        states = torch.cat([self.styles(styles)[:, None], words], 1) * self.settings.width**0.5 / 2
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=padding(lengths + 1, states.size(1)))
        return self.output(self.norm(states[:, 1:]))

    def loss(self, batch: Batch) -> Tensor:
        masked = batch.style_mask > 0
        logits = self(batch.ids.masked_fill(masked, MASK), batch.lengths, batch.styles)
        counted = masked if self.settings.loss_at == "masks" else batch.real
        return cross_entropy(logits.flatten(0, 1), batch.ids.masked_fill(~counted, -100).flatten())

    @torch.no_grad()
    def transfer(self, texts: Sequence[str], to: str, batch_size: int = 128) -> list[Rewrite]:
        rewrites, target, device = [], self.names.index(to), self.banned.device
        for first in range(0, len(texts), batch_size):
            chunk = texts[first : first + batch_size]
            tokens = [tokenize(text) for text in chunk]
            rows = [torch.tensor(self.vocabulary.encode(t.word for t in row)) for row in tokens]
            ids = pad_sequence(rows, batch_first=True).to(device)
            lengths = torch.tensor([len(row) for row in rows], device=device)
            attention = self.marker(self.marker.embedding(ids), lengths)[1]
            masked = attention >= ((1 + self.settings.lambda_eps) / lengths)[:, None]
            logits = self(ids.masked_fill(masked, MASK), lengths, torch.full_like(lengths, target))
            filled = torch.where(masked, (logits + self.banned).argmax(-1), ids)
            scores = self.style_classifier(self.style_classifier.embedding(filled), lengths)[
                0
            ].softmax(-1)[:, target]
            columns = chunk, tokens, ids.tolist(), filled.tolist(), scores.tolist()
            for text, row, before, after, score in zip(*columns, strict=True):
                edits = [
                    Edit(token.start, token.end, *self.vocabulary.decode([new]))
                    for token, old, new in zip(row, before, after, strict=False)
                    if new != old
                ]
                status = "rewritten" if score > 0.5 else "failed"
                rewrites.append(Rewrite(text, apply_edits(text, edits), to, status, score, edits))
        return rewrites


class Racoln(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.settings, self.other_styles = ours.settings, ours.other_styles
        self.marker, self.style_classifier = (
            Classifier(ours.marker),
            Classifier(ours.style_classifier),
        )
        self.embedding, stylizer, self.output = copy.deepcopy(
            [ours.embedding, ours.stylizer, ours.decoder.output]
        )
        self.shrink, self.gain, self.bias = stylizer.shrink, stylizer.gain, stylizer.bias
        self.encoder = stock(*ours.encoder.recurrent.directions)
        self.decoder = stock(ours.decoder.recurrent)
        self.dropout = nn.Dropout(ours.settings.dropout)

    def encode(self, embedded: Tensor, attention: Tensor, lengths: Tensor) -> Tensor:
        reverse = (1 - attention)[..., None] * self.dropout(embedded)
        return run_packed(self.encoder, reverse, lengths)[1].sum(0)

    def start(self, content: Tensor, styles: Tensor) -> Tensor:
        shrunk = self.shrink(content.detach())
        style = self.gain[styles] * layer_norm(shrunk, shrunk.shape[-1:]) + self.bias[styles]
        return torch.cat([content, style], -1)[None]

    def reconstruction(self, content: Tensor, batch: Batch) -> Tensor:
        """Teacher forcing needs no loop, so it is given none."""
        written = self.dropout(self.embedding(pad(batch.ids, (1, 0), value=BEGIN)))
        logits = self.output(self.decoder(written, self.start(content, batch.styles))[0])
        wanted = pad(batch.ids, (0, 1)).scatter(1, batch.lengths[:, None], END)
        wanted = wanted.masked_fill(padding(batch.lengths + 1, wanted.size(1)), -100)
        return cross_entropy(logits.flatten(0, 1), wanted.flatten(), reduction="sum")

    def sample(self, content: Tensor, targets: Tensor, steps: int) -> Tensor:
        state, word, chances = self.start(content, targets), torch.full_like(targets, BEGIN), []
        for _ in range(steps):
            output, state = self.decoder(self.dropout(self.embedding(word))[:, None], state)
            chances.append(self.output(output[:, 0]).softmax(-1))
            word = chances[-1].argmax(-1)
        return torch.stack(chances, 1)

    def loss(self, batch: Batch) -> Tensor:
        weights, targets = self.settings, self.other_styles(batch.styles)
        content = self.encode(self.embedding(batch.ids), batch.style_mask, batch.lengths)
        chances = self.sample(content, targets, batch.ids.size(1) + 2)
        words = chances.argmax(-1)
        lengths = (words != END).cumprod(1).sum(1).clamp(min=1).minimum(batch.lengths + 2)
        verdict = self.style_classifier(chances @ self.style_classifier.embedding.weight, lengths)[
            0
        ]
        attention = self.marker(self.marker.embedding(words), lengths, weights.tau)[1]
        back = self.encode(chances @ self.embedding.weight, attention, lengths)
        return (
            weights.lambda_self * self.reconstruction(content, batch)
            + weights.lambda_cycle * self.reconstruction(back, batch)
            + weights.lambda_content * (back - content.detach()).square().sum()
            + weights.lambda_style * cross_entropy(verdict, targets, reduction="sum")
        ) / len(batch)
