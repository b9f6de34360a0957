"""From what the judges say of a rewrite to the figures that a calibration weighs.

Stored calibrations name these, so a name must keep its meaning.
"""

import difflib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from raytst.quality.corpus_judge import Reading
from raytst.quality.lexicon import Lexicon
from raytst.quality.reading import Words

_COMMON = 6.0  # nats of rarity, from which a word counts in full as content
_PLAIN = 1.2  # the salience at which a word counts for about half as content


class Side(NamedTuple):
    """The source or the rewrite."""

    words: Words
    reading: Reading
    vectors: np.ndarray  # [words, width]
    implies: dict[str, float]  # the chances that it entails or contradicts the other, or neither


@dataclass(frozen=True)
class Evidence:
    source: Side
    rewrite: Side
    surprise: np.ndarray  # [the rewrite's words]
    target: int
    lexicon: Lexicon
    opposed: float  # from 0 to 1: whether the corpus's styles contradict each other

    def features(self) -> dict[str, float]:
        ours, theirs = len(self.source.words), len(self.rewrite.words)
        return {
            "length": np.log(theirs),
            "shorter": max(0, np.log(ours / theirs)),
            "opposed": self.opposed,
            "reversal": self.reversal,
            **self._style(),
            **self._entailment(),
            **self._overlap(),
            **self._language(),
        }

    @cached_property
    def reversal(self) -> float:
        """How far the rewrite has moved between opposed styles, so that it ought to contradict."""
        before, after = (softmax(side.reading.styles) for side in (self.source, self.rewrite))
        return float(self.opposed * np.abs(before - after).max())

    def _style(self) -> dict[str, float]:
        before, after = self.source.reading.styles, self.rewrite.reading.styles
        return {
            "target_style": after[self.target],
            "other_style": np.delete(after, self.target).max(),
            "source_in_target": before[self.target] - np.delete(before, self.target).max(),
        }

    def _entailment(self) -> dict[str, float]:
        forward, backward = (
            {name: np.log((p + 1e-3) / (1 - p + 1e-3)) for name, p in side.implies.items()}
            for side in (self.source, self.rewrite)
        )
        mutual = {name: min(forward[name], backward[name]) for name in forward}
        return {
            "entailed": forward["entailment"] * (1 - self.reversal),
            "mutually_entailed": mutual["entailment"] * (1 - self.reversal),
            "contradicted_if_opposed": mutual["contradiction"] * self.opposed,
            "point_lost_in_reversal": backward["neutral"] * self.reversal,
        }

    def _overlap(self) -> dict[str, float]:
        """A word that only one side has counts by its distance from the other side's nearest."""
        source, rewrite = self.source, self.rewrite
        cosines = _unit(source.vectors) @ _unit(rewrite.vectors).T
        dropped = (1 - cosines.max(1)) * _unshared(source, rewrite) * self._content(source)
        novelty = (1 - cosines.max(0)) * _unshared(rewrite, source)
        rare, content = self._rare(rewrite), self._content(rewrite)
        similarity = _unit(source.vectors.mean(0)) @ _unit(rewrite.vectors.mean(0))
        return {
            "similarity": similarity,
            "similarity_in_reversal": similarity * self.reversal,
            "dropped_in_reversal": np.log1p(dropped.sum()) * self.reversal,
            "added": np.log1p(novelty @ rare),
            "added_share": novelty @ rare / (rare.sum() + 1),
            "content_added_in_reversal": novelty @ content / (content.sum() + 1) * self.reversal,
        }

    def _rare(self, side: Side) -> np.ndarray:
        return np.minimum(1, self.lexicon.rarity(side.words) / _COMMON) ** 2

    def _content(self, side: Side) -> np.ndarray:
        """Each word's weight: rare words count, unless they carry a style."""
        salience = np.abs(self.lexicon.salience(side.words)).max(0)
        return self._rare(side) * np.exp(-((salience / _PLAIN) ** 2) / 2)

    def _language(self) -> dict[str, float]:
        """The source's own slips cost little: they count against it too, or lie off the edits."""
        source, rewrite = self.source, self.rewrite
        edited = np.zeros(len(rewrite.words), bool)
        matcher = difflib.SequenceMatcher(None, source.words, rewrite.words, autojunk=False)
        for kind, _, _, start, end in matcher.get_opcodes():
            edited[max(0, start - 1) : end + 2] |= kind != "equal"
        faults = rewrite.reading.faults
        surprise = self.surprise - self.lexicon.rarity(rewrite.words)  # a rare word is no slip
        return {
            "faults_in_kept_wording": logsumexp(faults) * (1 - _unshared(rewrite, source).mean()),
            "source_faults": logsumexp(source.reading.faults),
            "more_faults": np.arcsinh(expit(faults).sum() - expit(source.reading.faults).sum()),
            "fault_at_edit": faults[edited].max(),
            "surprise_at_edit": surprise[edited].mean(),
            "worst_surprise": surprise[edited].max(),
        }


def _unshared(side: Side, other: Side) -> np.ndarray:
    return np.array([word not in other.words and word[0].isalnum() for word in side.words])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)
