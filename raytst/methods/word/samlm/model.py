"""The style-aware encoder (section 5.3), and the decoder of the Generational variant."""

import torch
from torch import Tensor, nn

from raytst.methods.word.samlm.settings import SamlmSettings
from raytst.networks.batch import within
from raytst.networks.layers import dropout
from raytst.networks.products import linear
from raytst.networks.words import Places

_REACH = 8  # distances beyond this share one attention bias
_HIDDEN = -1e4  # finite in float16 too


class Attention(nn.Module):
    def __init__(self, settings: SamlmSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = nn.Linear(settings.width, settings.width)
        self.key_value = nn.Linear(settings.width, 2 * settings.width)
        self.output = nn.Linear(settings.width, settings.width)
        self.distance_bias = None
        if settings.relative_positions:
            # Each head starts out looking at one neighbour, which a short run has no time to find.
            distances = torch.arange(-_REACH, _REACH + 1)
            favourite = torch.tensor([-1, 1, -2, 2, 0, 0]).repeat(self.heads)[: self.heads, None]
            slope = 0.7 * (favourite != 0)
            self.distance_bias = nn.Parameter(2 * slope - slope * (distances - favourite).abs())

    def forward(
        self, inputs: Tensor, memory: Tensor, visible: Tensor, at: Places | None = None
    ) -> Tensor:
        """`visible` says which keys each query may see: [batch or 1, queries or 1, keys]."""
        query = self.query(inputs).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        key, value = (
            self.key_value(memory).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        energies = query @ key.transpose(-1, -2) * query.size(-1) ** -0.5  # [batch, heads, q, k]
        if self.distance_bias is not None:
            queries, keys = (torch.arange(n, device=inputs.device) for n in energies.shape[-2:])
            distance = (keys - queries[:, None]).clamp(-_REACH, _REACH)
            energies = energies + self.distance_bias[:, distance + _REACH]
        weights = energies.masked_fill(~visible[:, None], _HIDDEN).softmax(-1)
        mixed = (weights @ value).transpose(1, 2).flatten(2)
        outputs: Tensor = self.output(mixed if at is None else at.take(mixed))
        return outputs


class Block(nn.Module):
    """A pre-norm transformer layer. In a decoder it also attends to the encoder."""

    def __init__(self, settings: SamlmSettings, decoder: bool = False) -> None:
        super().__init__()
        self.dropout = 0.0
        self.attentions = nn.ModuleList(Attention(settings) for _ in range(1 + decoder))
        self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(2 + decoder))
        self.expand = nn.Linear(settings.width, settings.feedforward)
        self.contract = nn.Linear(settings.feedforward, settings.width)

    def forward(
        self,
        states: Tensor,
        visible: Tensor,
        memory: tuple[Tensor, Tensor] | None = None,
        at: Places | None = None,
    ) -> Tensor:
        """With `at`, only those places are finished and returned."""
        normed = self.norms[0](states)
        attended = self.attentions[0](normed, normed, visible, at)
        states = (states if at is None else at.take(states)) + self._drop(attended)
        if memory:
            states = states + self._drop(self.attentions[1](self.norms[1](states), *memory))
        return states + self._drop(self.contract(self.expand(self.norms[-1](states)).relu_()))

    def _drop(self, states: Tensor) -> Tensor:
        return dropout(states, self.dropout, self.training)


class StyleAwareEncoder(nn.Module):
    """Reads a masked sentence beside a target-style token, and predicts a word at each place."""

    def __init__(self, settings: SamlmSettings, words: int, styles: int) -> None:
        super().__init__()
        width = settings.width
        self.words = nn.Embedding(words, width)
        self.styles = nn.Embedding(styles, width)
        # Room for a context and its separator, the text, and a decoder's extra tokens.
        self.positions = nn.Embedding(2 * settings.max_tokens + 8, width)
        for table, scale in ((self.words, 1), (self.styles, 1), (self.positions, 0.3)):
            nn.init.normal_(table.weight, std=scale * width**-0.5)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.projection = None if settings.tie_weights else nn.Linear(width, words, bias=False)
        self.bias = nn.Parameter(torch.zeros(words))

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.words(ids) + self.positions.weight[: ids.size(1)]
        return embedded * self.words.embedding_dim**0.5 / 2

    def forward(
        self, ids: Tensor, lengths: Tensor, styles: Tensor, at: Places | None = None
    ) -> Tensor:
        """The last layer: [batch, 1 + time, width], style token first, or only `at` as rows."""
        token = self.styles(styles)[:, None] * self.words.embedding_dim**0.5 / 2
        states = torch.cat([token, self.embed(ids)], 1)
        visible = within(lengths + 1, states.size(1))[:, None]
        for block in self.blocks[:-1]:
            states = block(states, visible)
        # Each row is one longer, for its style token.
        last = at and at._replace(flat=at.flat + at.flat // ids.size(1) + 1)
        normed: Tensor = self.norm(self.blocks[-1](states, visible, at=last))
        return normed

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, (self.projection or self.words).weight, self.bias)


class Generator(nn.Module):
    """The encoder with an autoregressive decoder (section 2)."""

    def __init__(self, settings: SamlmSettings, words: int, styles: int) -> None:
        super().__init__()
        self.encoder = StyleAwareEncoder(settings, words, styles)
        self.blocks = nn.ModuleList(Block(settings, decoder=True) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, written: Tensor, memory: Tensor, lengths: Tensor) -> Tensor:
        """States that predict the word after each of `written`: [batch, time, width]."""
        time = written.size(1)
        causal = torch.ones(1, time, time, dtype=torch.bool, device=written.device).tril()
        states = self.encoder.embed(written)
        for block in self.blocks:
            states = block(states, causal, (memory, within(lengths + 1, memory.size(1))[:, None]))
        normed: Tensor = self.norm(states)
        return normed
