"""Run a method on batches of segments, and turn its candidates into checked versions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch

from raytst.methods.base import Candidate, Method, Segment
from raytst.networks.batch import by_length
from raytst.rewriter.records import Version
from raytst.text.edits import Edit, edits_between
from raytst.text.prose import prose_tokens

T = TypeVar("T")

_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Proposer:
    model: Method[Any]

    def sources(self, segments: Sequence[Segment]) -> list[Version]:
        """Each segment as it is."""
        scores = self.in_batches(self.model.style_probabilities, segments)
        return [_version([], s, chances) for s, chances in zip(segments, scores, strict=True)]

    def versions(self, segments: Sequence[Segment]) -> list[list[Version]]:
        """Each segment's rewrites, best first."""
        return self.in_batches(self._generate, segments)

    def _generate(self, segments: Sequence[Segment]) -> list[list[Version]]:
        return [
            [version for each in candidates if (version := self._completed(segment, each))]
            for segment, candidates in zip(segments, self.model.generate(segments), strict=True)
        ]

    def _completed(self, segment: Segment, candidate: Candidate) -> Version | None:
        """None for a candidate that has changed something locked."""
        text, edits, probabilities, preference = candidate
        if edits is None:
            edits = edits_between(segment.text, text)
            if any(e.start < t.end and t.start < e.end for e in edits for t in segment.locked):
                return None
        if probabilities is None:
            rewritten = replace(segment, text=text, tokens=prose_tokens(text), locked=frozenset())
            (probabilities,) = self.model.style_probabilities([rewritten])
        return _version(edits, segment, probabilities)._replace(preference=preference)

    @torch.no_grad()
    def in_batches(
        self, work: Callable[[Sequence[Segment]], Iterable[T]], segments: Sequence[Segment]
    ) -> list[T]:
        most, found = self.model.settings.max_tokens, dict[int, T]()
        lengths = [len(s.tokens) + min(most, len(s.context)) for s in segments]
        for rows in by_length(lengths, _BATCH_TOKENS):
            found.update(zip(rows, work([segments[row] for row in rows]), strict=True))
        return [found[row] for row in range(len(segments))]


def _version(edits: list[Edit], segment: Segment, probabilities: np.ndarray) -> Version:
    score = float(probabilities[segment.target])
    return Version(edits, score, in_style=score > 0 and probabilities.argmax() == segment.target)
