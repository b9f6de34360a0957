"""RACoLN's encoder, stylizer and decoder (section 3)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raytst.methods.word.racoln.settings import RacolnSettings
from raytst.networks import columns
from raytst.networks.batch import within
from raytst.networks.layers import Recurrent, masked_softmax, states_of
from raytst.networks.products import linear

_REACH = 6  # distances beyond this share one attention bias
_TEMPERATURE = 4  # of the pointer's attention, which then starts out led by distance alone


def tempered(scores: Tensor, text: Tensor, tau: float) -> Tensor:
    """The marker's attention at temperature τ (eq. 2), from its attention at 1."""
    return masked_softmax(scores.clamp(min=1e-30).log() / tau, text)


def reverse_attention(embedded: Tensor, attention: Tensor) -> Tensor:
    """Shrink each word by its share of the style (eq. 5-6)."""
    return (1 - attention)[..., None] * embedded


class Source(NamedTuple):
    """An encoded sentence. The paper's decoder reads `content` alone."""

    content: Tensor  # z_x: [batch, content_width]
    states: Tensor  # [batch, time, 2 * content_width]
    ids: Tensor  # [batch, time]
    lengths: Tensor  # [batch]
    attention: Tensor  # [batch, time], the marker's


class Encoder(nn.Module):
    def __init__(self, settings: RacolnSettings) -> None:
        super().__init__()
        self.recurrent = Recurrent("gru", settings.embedding, settings.content_width, True)

    def forward(self, embedded: Tensor, attention: Tensor, ids: Tensor, lengths: Tensor) -> Source:
        """Eq. 7. The two directions' last states are summed."""
        states = self.recurrent(reverse_attention(embedded, attention), lengths)
        forward, backward = states.chunk(2, -1)
        last = forward[torch.arange(len(states), device=states.device), lengths - 1]
        return Source(last + backward[:, 0], states, ids, lengths, attention)


class Stylizer(nn.Module):
    """Conditional layer normalisation of the content (eq. 8-10)."""

    def __init__(self, settings: RacolnSettings, styles: int) -> None:
        super().__init__()
        self.shrink = nn.Linear(settings.content_width, settings.style_width)
        self.gain = nn.Parameter(torch.ones(styles, settings.style_width))
        self.bias = nn.Parameter(0.5 * torch.randn(styles, settings.style_width))

    def forward(self, content: Tensor, styles: Tensor) -> Tensor:
        shrunk = self.shrink(content.detach())  # no signal about style may reach z_x
        normal = functional.layer_norm(shrunk, shrunk.shape[-1:])
        return self.gain[styles] * normal + self.bias[styles]


class StyleEmbedding(nn.Module):
    """What stands in for the stylizer in the ablation: the same vector for any content."""

    def __init__(self, settings: RacolnSettings, styles: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(styles, settings.style_width))

    def forward(self, content: Tensor, styles: Tensor) -> Tensor:
        return self.vectors[styles]


class Prediction(NamedTuple):
    """A distribution over words at each step: some generated, and some copied from the source."""

    logits: Tensor  # [batch, steps, output words]
    copied: Tensor | None = None  # [batch, steps, time], probabilities; the rest is generated

    def losses_of(self, wanted: Tensor, source: Source) -> Tensor:
        """-log of the probability of each of `wanted`: [batch, steps]."""
        known = self.logits.size(-1)
        generated = columns.word_losses(self.logits, wanted.clamp(max=known - 1))
        if self.copied is None:
            return generated
        same = wanted[..., None] == source.ids[:, None]
        probability = _generated_share(self.copied)[..., 0] * (-generated).exp() * (wanted < known)
        return -(probability + (self.copied * same).sum(-1) + 1e-12).log()

    def embedded(self, table: Tensor, source: Source) -> Tensor:
        """Soft sampling (section 3.5): the expected embedding at each step."""
        mixture = columns.expected_embeddings(self.logits, table[: self.logits.size(-1)])
        if self.copied is None:
            return mixture
        return _generated_share(self.copied) * mixture + self.copied @ functional.embedding(
            source.ids, table
        )

    def last(self, words: int, source: Source) -> Tensor:
        """Scores in the order of the last step's probabilities: [batch, words]."""
        if self.copied is None:
            return self.logits[:, -1]
        probabilities = _generated_share(self.copied[:, -1]) * self.logits[:, -1].softmax(-1)
        if words > probabilities.size(-1):
            probabilities = functional.pad(probabilities, (0, words - probabilities.size(-1)))
        return probabilities.scatter_add_(1, source.ids, self.copied[:, -1])

    def best(self, source: Source) -> Tensor:
        """The last step's likeliest word: [batch]. No row as wide as the vocabulary is made."""
        if self.copied is None:
            return columns.likeliest(self.logits[:, -1])
        probabilities, copied = self.logits[:, -1].softmax(-1), self.copied[:, -1]
        known = probabilities.size(-1)
        words = torch.cat([source.ids, columns.likeliest(probabilities)[:, None]], 1)
        generated = (
            _generated_share(copied)
            * probabilities.gather(1, words.clamp(max=known - 1))
            * (words < known)
        )
        total = generated + ((words[..., None] == source.ids[:, None]) * copied[:, None]).sum(-1)
        return words.gather(1, total.argmax(1, keepdim=True))[:, 0]


def _generated_share(copied: Tensor) -> Tensor:
    return (1 - copied.sum(-1, keepdim=True)).clamp(min=0)


class Decoder(nn.Module):
    """One GRU layer that starts from z_x and z_s joined (eq. 11)."""

    def __init__(self, settings: RacolnSettings, words: int) -> None:
        super().__init__()
        width = settings.content_width + settings.style_width
        inputs = settings.embedding + settings.style_width * settings.pointer
        self.recurrent = nn.GRU(inputs, width, batch_first=True)
        self.output = Pointer(settings, words) if settings.pointer else nn.Linear(width, words)

    def forward(
        self,
        embedded: Tensor,
        source: Source,
        style: Tensor,
        table: Tensor,
        state: Tensor | None = None,
        position: int = 0,
        logits: Tensor | None = None,
    ) -> tuple[Prediction, Tensor]:
        """Read some steps, from `state` if given. Returns what follows each, and the new state.

        In training on a CPU, the paper's decoder does not compute again `logits` that are given.
        """
        if state is None:
            state = torch.cat([source.content, style], -1)
        if not isinstance(self.output, Pointer):
            states = states_of(self.recurrent, embedded, state)
            if states.is_cpu and self.training:
                return Prediction(columns.word_logits(self.output, states, logits)), states[:, -1]
            return Prediction(self.output(states)), states[:, -1]
        style = style[:, None].expand(-1, embedded.size(1), -1)
        states = states_of(self.recurrent, torch.cat([embedded, style], -1), state)
        return self.output(states, source, style, table, position), states[:, -1]


class Pointer(nn.Module):
    """The `fast` preset's output layer: attend to the source, then copy from it or generate."""

    def __init__(self, settings: RacolnSettings, words: int) -> None:
        super().__init__()
        width, memory = settings.content_width + settings.style_width, 2 * settings.content_width
        self.query = nn.Linear(width, memory, bias=False)
        self.distance_bias = nn.Parameter(-torch.arange(-_REACH, _REACH + 1.0).abs())
        self.mix = nn.Linear(width + memory + settings.style_width, 2 * settings.embedding)
        self.gate = nn.Linear(2 * settings.embedding, 1)
        self.output = nn.Linear(2 * settings.embedding, settings.embedding)
        self.bias = nn.Parameter(torch.zeros(min(words, settings.output_words)))

    def forward(
        self,
        states: Tensor,
        source: Source,
        style: Tensor,
        table: Tensor,
        position: int,
    ) -> Prediction:
        steps, time = states.size(1), source.states.size(1)
        now = torch.arange(position, position + steps, device=states.device)
        distance = (torch.arange(time, device=states.device) - now[:, None]).clamp(-_REACH, _REACH)
        energies = self.query(states) @ source.states.transpose(1, 2) / _TEMPERATURE
        energies = energies + self.distance_bias[distance + _REACH]  # [batch, steps, time]
        attention = masked_softmax(energies, within(source.lengths, time)[:, None])
        mixed = self.mix(torch.cat([states, attention @ source.states, style], -1)).relu()
        # Reverse attention holds here too: the more style a word has, the less it can be copied.
        copied = self.gate(mixed).float().sigmoid() * attention * (1 - source.attention[:, None])
        return Prediction(linear(self.output(mixed), table[: len(self.bias)], self.bias), copied)
