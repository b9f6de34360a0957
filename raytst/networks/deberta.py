"""The DeBERTa-v3 encoder (He et al. 2021), with the parameter names of its published weights.

transformers has it too, but takes seconds to import, and projects 512 relative positions for each
batch where a sentence needs few.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

REACH = 48  # tokens that lie further apart are read as this far apart


@dataclass(frozen=True)
class DebertaSize:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int


def _group(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-7)


class _Output(nn.Module):
    def __init__(self, inner: int, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(inner, width), _norm(width)

    def forward(self, inner: Tensor, residual: Tensor) -> Tensor:
        states: Tensor = self.LayerNorm(self.dense(inner) + residual)
        return states


class _DisentangledAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query_proj, self.key_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.value_proj, self.heads = nn.Linear(width, width), heads

    def forward(self, states: Tensor, positions: Tensor, index: Tensor, padding: Tensor) -> Tensor:
        """A score is content to content, plus content to position, plus position to content."""

        def by_head(projected: Tensor) -> Tensor:
            return projected.unflatten(-1, (self.heads, -1)).transpose(-2, -3)

        layers = (self.query_proj, self.key_proj, self.value_proj)
        query, key, value = (by_head(layer(states)) for layer in layers)
        index = index.expand(*query.shape[:2], -1, -1)  # [batch, heads, query, key]
        to_position = (query @ by_head(self.key_proj(positions)).mT).gather(-1, index)
        from_position = (key @ by_head(self.query_proj(positions)).mT).gather(-1, index.mT).mT
        scale = (3 * query.size(-1)) ** -0.5
        bias = ((to_position + from_position) * scale).masked_fill(padding, -1e4)
        if self.training:  # the fused kernel has no quick gradient for its mask
            attended = (query @ key.mT * scale + bias).softmax(-1) @ value
        else:
            attended = scaled_dot_product_attention(query, key, value, bias, scale=scale)
        return attended.transpose(1, 2).flatten(2)


class _Layer(nn.Module):
    def __init__(self, size: DebertaSize) -> None:
        super().__init__()
        width, inner = size.hidden_size, size.intermediate_size
        attention = _DisentangledAttention(width, size.num_attention_heads)
        self.attention = nn.ModuleDict({"self": attention, "output": _Output(width, width)})
        self.intermediate = _group(dense=nn.Linear(width, inner))
        self.output = _Output(inner, width)

    def forward(self, states: Tensor, *placing: Tensor) -> Tensor:
        states = self.attention["output"](self.attention["self"](states, *placing), states)
        result: Tensor = self.output(gelu(self.intermediate["dense"](states)), states)
        return result


class _Stack(nn.Module):
    def __init__(self, size: DebertaSize) -> None:
        super().__init__()
        self.layer = nn.ModuleList(_Layer(size) for _ in range(size.num_hidden_layers))
        self.rel_embeddings = _table(2 * REACH, size.hidden_size)
        self.LayerNorm = _norm(size.hidden_size)


def _table(rows: int, width: int) -> nn.Embedding:
    """Not initialised, since its weights are always loaded."""
    table: nn.Embedding = nn.Embedding.from_pretrained(torch.empty(rows, width))
    return table


class Deberta(nn.Module):
    def __init__(self, size: DebertaSize) -> None:
        super().__init__()
        words = _table(size.vocab_size, size.hidden_size)
        self.embeddings = _group(word_embeddings=words, LayerNorm=_norm(size.hidden_size))
        self.encoder = _Stack(size)

    def forward(
        self, ids: Tensor, real: Tensor, added: Tensor | float = 0.0, depth: int | None = None
    ) -> Tensor:
        """The states after `depth` layers: [batch, time, width]. `added` joins the embeddings."""
        norm = self.embeddings["LayerNorm"]
        states = norm(self.embeddings["word_embeddings"](ids).to(norm.weight.dtype))
        states, reach = (states + added).to(states.dtype), min(REACH, ids.size(1))
        table = self.encoder.rel_embeddings.weight[REACH - reach : REACH + reach]
        steps = torch.arange(ids.size(1), device=ids.device)
        index = (steps[:, None] - steps + reach).clamp(0, 2 * reach - 1)
        placing = self.encoder.LayerNorm(table), index, ~real[:, None, None]
        for layer in list(self.encoder.layer)[:depth]:
            states = layer(states, *placing)
        result: Tensor = states
        return result


def within_reach(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """A published checkpoint's weights, with only the relative positions that are read here."""
    name = "deberta.encoder.rel_embeddings.weight"
    middle = len(published[name]) // 2
    return published | {name: published[name][middle - REACH : middle + REACH].clone()}
