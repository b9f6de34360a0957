"""Where a draft might be edited."""

import math
from collections.abc import Sequence

from raytst.methods.word.editor.draft import WRITTEN, Draft


def gaps_of(
    draft: Draft,
    offset: int,
    locked: Sequence[bool],
    suspicion: Sequence[float],
    hollowness: Sequence[float],
    reaches: Sequence[int],
) -> list[tuple[int, int, int]]:
    """(start, end, the word that it is opened for) of each gap.

    The n-th most suspect word gets gaps of up to `reaches[n]` words. One more is opened at the
    boundary that most seems to lack a word, since a style can show in what is missing.
    """
    size = len(draft.ids)
    free = [origin != WRITTEN and not locked[origin] for origin in draft.origins]
    # The ends count as locked, so nothing is put outside or between locked tokens.
    held = [*(origin != WRITTEN and locked[origin] for origin in draft.origins), True]
    open_ = [at for at in range(offset, size + 1) if not (held[at - 1] and held[at])]
    suspects = [at for at in range(size) if free[at] and suspicion[at] > -math.inf]
    suspects.sort(key=lambda at: -suspicion[at])

    gaps: dict[tuple[int, int], int] = {}
    for at, reach in zip(suspects, reaches, strict=False):
        for length in range(1, reach + 1):
            for start in range(max(0, at - length + 1), min(at, size - length) + 1):
                if all(free[start : start + length]):
                    gaps.setdefault((start, start + length), at)
        for place in (at, at - 1, at + 1)[:reach]:
            if place in open_:
                gaps.setdefault((place, place), at)
    if open_:
        place = max(open_, key=hollowness.__getitem__)
        gaps.setdefault((place, place), min(place, size - 1))
    return [(*gap, at) for gap, at in gaps.items()]
