"""An n-gram language model with interpolated, modified Kneser-Ney smoothing, as KenLM's."""

import itertools
from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from raytst.storage import Location
from raytst.text.vocabulary import BEGIN, END

_MIX = np.uint64(0x9E3779B97F4A7C15)


class KneserNey:
    """N-grams are kept as sorted 64-bit hashes, so that building and scoring are array work."""

    def __init__(self, tables: dict[str, np.ndarray]) -> None:
        self.tables = tables
        self.order = sum(name.startswith("grams") for name in tables)

    @classmethod
    def fit(cls, sentences: Sequence[Sequence[int]], order: int = 5) -> "KneserNey":
        hashes, positions = _hashes(sentences, order)
        tables = {}
        for n in range(1, order + 1):
            at = np.flatnonzero(positions >= max(1, n - 1))
            if n < order:
                # Below the top order, an n-gram counts once for each word that precedes it.
                # One that opens a sentence has none, and keeps its plain count.
                longer = at[positions[at] >= n]
                distinct = longer[np.unique(hashes[n + 1][longer], return_index=True)[1]]
                at = np.concatenate([distinct, at[positions[at] < n]])
            grams, first, counts = np.unique(hashes[n][at], return_index=True, return_counts=True)
            contexts, context_of = np.unique(hashes[n - 1][at[first] - 1], return_inverse=True)
            taken = _discounts(counts)[np.minimum(counts, 3) - 1]
            totals = np.bincount(context_of, counts)
            tables[f"grams{n}"], tables[f"contexts{n}"] = grams, contexts
            tables[f"shares{n}"] = ((counts - taken) / totals[context_of]).astype(np.float32)
            tables[f"backoffs{n}"] = (np.bincount(context_of, taken) / totals).astype(np.float32)
        return cls(tables)

    def save(self, folder: Location) -> None:
        (folder / "ngrams.safetensors").write_bytes(safetensors.numpy.save(self.tables))

    @classmethod
    def load(cls, folder: Location) -> "KneserNey":
        return cls(safetensors.numpy.load((folder / "ngrams.safetensors").read_bytes()))

    def log_probabilities(self, sentences: Sequence[Sequence[int]]) -> np.ndarray:
        """The natural log of each sentence's probability, its end included."""
        hashes, positions = _hashes(sentences, self.order)
        at = np.flatnonzero(positions)
        probability = np.full(len(at), 1 / (len(self.tables["grams1"]) + 1))  # + 1 for unseen
        for n in range(1, self.order + 1):
            share = self._look_up(f"grams{n}", f"shares{n}", hashes[n][at], 0)
            backoff = self._look_up(f"contexts{n}", f"backoffs{n}", hashes[n - 1][at - 1], 1)
            fits = positions[at] >= n - 1
            probability = np.where(fits, share + backoff * probability, probability)
        return np.add.reduceat(np.log(probability), np.flatnonzero(positions[at] == 1))

    def _look_up(self, keys: str, values: str, wanted: np.ndarray, default: float) -> np.ndarray:
        known = self.tables[keys]
        if not len(known):
            return np.full(len(wanted), default)
        index = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[index] == wanted, self.tables[values][index], default)


def _hashes(sentences: Sequence[Sequence[int]], order: int) -> tuple[list[np.ndarray], np.ndarray]:
    """hashes[n][i] names the n-gram that ends at token i; positions[i] is i's place in its row."""
    flat = itertools.chain.from_iterable((BEGIN, *sentence, END) for sentence in sentences)
    ids = np.fromiter(flat, np.uint64)
    lengths = np.array([len(sentence) + 2 for sentence in sentences])
    positions = np.arange(len(ids)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    hashes = [np.zeros_like(ids)]
    for _ in range(order):
        mixed = (np.roll(hashes[-1], 1) + ids + np.uint64(1)) * _MIX
        hashes.append(mixed ^ (mixed >> np.uint64(29)))
    return hashes, positions


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Chen and Goodman's discounts for counts of 1, 2 and more, or fixed ones on tiny data."""
    seen = np.array([np.count_nonzero(counts == k) for k in (1, 2, 3, 4)])
    if seen.all():
        k = np.arange(1, 4)
        discounts: np.ndarray = (
            k - (k + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:3]
        )
        if (discounts > 0).all():
            return discounts
    return np.array([0.5, 1.0, 1.5])
