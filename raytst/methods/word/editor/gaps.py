"""Where a hypothesis might be edited."""

import math
from collections.abc import Sequence

from raytst.methods.word.editor.hypothesis import WRITTEN, Hypothesis


def gaps_of(
    hypothesis: Hypothesis,
    offset: int,
    locked: Sequence[bool],
    attributions: Sequence[float],
    insertion_need: Sequence[float],
    reaches: Sequence[int],
) -> list[tuple[int, int, int]]:
    """(start, end, the word that it is opened for) of each gap.

    The word with the n-th highest attribution gets gaps of up to `reaches[n]` words. One more is
    opened at the boundary that most seems to lack a word, since a style can show in a lack.
    """
    size = len(hypothesis.ids)
    free = [origin != WRITTEN and not locked[origin] for origin in hypothesis.origins]
    # A word can be inserted beside any token that is not locked. `held[-1]` is both ends.
    held = [*(origin != WRITTEN and locked[origin] for origin in hypothesis.origins), True]
    open_ = [at for at in range(offset, size + 1) if not (held[at - 1] and held[at])]
    ranked = [at for at in range(size) if free[at] and attributions[at] > -math.inf]
    ranked.sort(key=lambda at: -attributions[at])

    gaps: dict[tuple[int, int], int] = {}
    for at, reach in zip(ranked, reaches, strict=False):
        for length in range(1, reach + 1):
            for start in range(max(0, at - length + 1), min(at, size - length) + 1):
                if all(free[start : start + length]):
                    gaps.setdefault((start, start + length), at)
        for place in (at, at - 1, at + 1)[:reach]:  # a longer reach also tries more insertions
            if place in open_:
                gaps.setdefault((place, place), at)
    if open_:
        place = max(open_, key=insertion_need.__getitem__)
        gaps.setdefault((place, place), min(place, size - 1))
    return [(*gap, at) for gap, at in gaps.items()]
