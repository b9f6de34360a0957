"""A linear classifier over n-grams, whose logits are a sum of each token's share."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, pad

from raytst.networks.batch import Batch, within
from raytst.text.vocabulary import BEGIN
from raytst.training.examples import Examples
from raytst.training.phase import Loss

_BUCKETS = 262_139  # a prime: pairs and triples of words are hashed into this many weights each
_HASH = (40_503, 30_011, 7_919)  # with _BUCKETS, a part of the stored weights' format
# Weight of the squared weights of words, pairs and triples, against the loss summed over a corpus.
# Words are penalised least, so that a style word's weight does not spread to its neighbours.
_PRIORS = (0.1, 0.5, 1.0)


class NgramClassifier(nn.Module):
    trained: Tensor  # [weights]: those that training may change. The rest stay 0.

    def __init__(self, words: int, styles: int) -> None:
        super().__init__()
        self.words, self.buckets = words, min(_BUCKETS, 64 * words + 1)
        self.weights = nn.Parameter(torch.zeros(words + 2 * self.buckets, styles))
        self.register_buffer("trained", torch.ones(len(self.weights), dtype=torch.bool), False)

    def features(self, ids: Tensor) -> Tensor:
        """The weight's index for the word, pair and triple that end at each token."""
        before = pad(ids, (2, 0), value=BEGIN)
        pairs = (before[:, 1:-1] * _HASH[0] + ids) % self.buckets
        triples = (pairs * _HASH[1] + before[:, :-2] * _HASH[2]) % self.buckets
        return torch.stack([ids, self.words + pairs, self.words + self.buckets + triples])

    def leave_out_rare(self, examples: Examples, min_rows: int) -> None:
        """Train only weights that `min_rows` different texts use.

        Otherwise the triples with a weight could be chained back into training sentences.
        """
        if examples.text_keys is None:  # a stored run whose tokens have no keys goes on as it began
            return
        texts = torch.from_numpy(np.unique(examples.text_keys, return_inverse=True)[1])
        size, uses = len(self.weights), []
        for rows in np.array_split(np.arange(len(examples)), 1 + len(examples) // 4096):
            batch = examples.batch(rows)
            uses.append(
                (texts[rows, None] * size + self.features(batch.ids))[:, batch.real].unique()
            )
        self.trained = (torch.cat(uses).unique() % size).bincount(minlength=size) >= min_rows

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time, styles]. Each n-gram's weight is shared among its words."""
        features = self.features(ids)
        counted = within(lengths, ids.size(1)) & self.trained[features]
        one, two, three = embedding(features, self.weights) * counted[..., None]
        with_next = two / 2 + three / 3
        return one + with_next + _ahead(with_next, 1) + _ahead(three / 3, 2)

    def losses(self, balance: Tensor, rows: int, batch: Batch) -> dict[str, Loss]:
        logits = self(batch.ids, batch.lengths).sum(1)
        style = cross_entropy(logits, batch.styles, balance, reduction="sum")
        parts = self.weights.split([self.words, self.buckets, self.buckets])
        prior = torch.stack(
            [p * part.square().sum() for p, part in zip(_PRIORS, parts, strict=True)]
        )
        return {"style": Loss(style, len(batch)), "prior": Loss(prior.sum() / rows, 1)}


def _ahead(values: Tensor, steps: int) -> Tensor:
    return pad(values, (0, 0, 0, steps))[:, steps:]


def margin_of(logits: Tensor, targets: Tensor) -> Tensor:
    """How far the target's logit is above the best other: [batch, ..., styles] to [batch, ...]."""
    index = targets.view(-1, *[1] * (logits.dim() - 1)).expand(*logits.shape[:-1], 1)
    return logits.gather(-1, index)[..., 0] - logits.scatter(-1, index, -torch.inf).amax(-1)
