"""How rare each word of a corpus is, and which style it leans to."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from raytst.quality.reading import Words

_SALIENT = math.log(3)  # a style word is this much likelier in its style than in the others
_LEAST_COUNT = 3  # of a style word
_PRIOR = 2  # sightings that every word is granted in a style, so that rare ones lean little


@dataclass(frozen=True)
class Lexicon:
    counts: list[dict[str, int]]  # by style: the sentences that have each word
    sizes: list[int]  # by style: all its sentences

    @classmethod
    def of(cls, sentences: Sequence[Sequence[Words]]) -> Self:
        """`sentences` holds each style's."""
        counts = [Counter(itertools.chain.from_iterable(map(set, own))) for own in sentences]
        return cls([dict(sorted(own.items())) for own in counts], list(map(len, sentences)))

    def _seen(self, words: Sequence[str]) -> np.ndarray:
        """[styles, words]."""
        return np.array([[own.get(word, 0) for word in words] for own in self.counts])

    def salience(self, words: Sequence[str]) -> np.ndarray:
        """[styles, words]: the log of how much likelier each is in a style than outside it."""
        seen, sizes = self._seen(words), np.array(self.sizes)[:, None]
        outside, prior = (seen.sum(0) - seen) / (sizes.sum() - sizes), _PRIOR / sizes.mean()
        return np.log(seen / sizes + prior) - np.log(outside + prior)

    def rarity(self, words: Sequence[str]) -> np.ndarray:
        """The inverse document frequency, in nats."""
        return np.log((sum(self.sizes) + 1) / (self._seen(words).sum(0) + 1))

    def style_words(self, style: int) -> set[str]:
        common = [word for word, count in self.counts[style].items() if count >= _LEAST_COUNT]
        return set(itertools.compress(common, self.salience(common)[style] > _SALIENT))
