"""A sentence part-way through its edits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from raytst.text.edits import Splice

WRITTEN = -1  # the origin of a word that the source did not have


@dataclass
class Hypothesis:
    row: int  # of the batch that is being rewritten
    ids: tuple[int, ...]
    origins: tuple[int, ...]  # each token's place in the source
    left: Tensor  # the infiller's state after the tokens that were scored when it was made
    log_probabilities: list[float]  # of its first tokens; once it is scored, of all and END
    total_cost: float = 0.0  # of all its edits
    style_loss: float = 0.0  # the classifiers' losses, and the words left of another style
    fluency: float = 0.0  # its log-likelihood in the target style, less the reranker's errors
    attention: list[float] = field(default_factory=list)
    expanded: bool = False  # whether its own edits have been tried

    def edited(
        self, start: int, end: int, words: Sequence[int], cost: float, left: Tensor
    ) -> "Hypothesis":
        """`left` is the infiller's state at `start`. What lies before it is not read again."""
        return Hypothesis(
            self.row,
            (*self.ids[:start], *words, *self.ids[end:]),
            (*self.origins[:start], *[WRITTEN] * len(words), *self.origins[end:]),
            left,
            self.log_probabilities[:start],
            self.total_cost + cost,
        )

    def gaps(
        self,
        offset: int,
        locked: Sequence[bool],
        attributions: Sequence[float],
        insertion_odds: Sequence[float],
        widths: Sequence[int],
    ) -> list[tuple[int, int, int]]:
        """The spans to try replacing: the start, the end, and the word that it is opened around.

        The word with the n-th highest attribution gets gaps of up to `widths[n]` words. One more,
        empty, is opened where a word is likeliest to be missing.
        """
        size = len(self.ids)
        free = [origin != WRITTEN and not locked[origin] for origin in self.origins]
        # A word can be inserted beside any token that is not locked. `held[-1]` is both ends.
        held = [*(origin != WRITTEN and locked[origin] for origin in self.origins), True]
        open_ = [at for at in range(offset, size + 1) if not (held[at - 1] and held[at])]
        ranked = [at for at in range(size) if free[at] and attributions[at] > -math.inf]
        ranked.sort(key=lambda at: -attributions[at])

        gaps: dict[tuple[int, int], int] = {}
        for at, width in zip(ranked, widths, strict=False):
            for length in range(1, width + 1):
                for start in range(max(0, at - length + 1), min(at, size - length) + 1):
                    if all(free[start : start + length]):
                        gaps.setdefault((start, start + length), at)
            for place in (at, at - 1, at + 1)[:width]:
                if place in open_:
                    gaps.setdefault((place, place), at)
        if open_:
            place = max(open_, key=insertion_odds.__getitem__)
            gaps.setdefault((place, place), min(place, size - 1))
        return [(*gap, at) for gap, at in gaps.items()]

    def splices(
        self, offset: int, length: int, decode: Callable[[list[int]], list[str]]
    ) -> list[Splice]:
        """Its edits to a source of `length` tokens, whose text starts at `offset`."""
        splices, cursor, written = [], 0, []
        for id_, origin in zip((*self.ids, 0), (*self.origins, length), strict=True):
            if origin == WRITTEN:
                written.append(id_)
                continue
            if written or origin > cursor:
                splices.append(Splice(cursor - offset, origin - offset, tuple(decode(written))))
            cursor, written = origin + 1, []
        return splices
