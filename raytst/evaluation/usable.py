"""The estimated share of usable rewrites, and what withholding the worst would make of it."""

from collections.abc import Callable, Sequence

import numpy as np

from raytst.evaluation.items import Item
from raytst.quality.base import Case, Judge
from raytst.quality.texts import assess
from raytst.rewriter import Rewrite

DEV_SENTENCES = 300  # the judge reads this many, which gives a share within about 4 points
_CHUNK = 100  # sentences between two reports of progress
_THRESHOLDS = [tenths / 10 for tenths in range(10)]


def chances(
    judge: Judge,
    items: Sequence[Item],
    outputs: Sequence[str],
    progress: Callable[[int, int], None] = lambda done, total: None,
    known: dict[Case, float] | None = None,
) -> np.ndarray:
    """The chance that each output is usable, in per cent. It is 0 if the judge cannot read it.

    Those in `known` are not judged again, and the rest are added to it.
    """
    cases = [Case(item.text, text, item.target) for item, text in zip(items, outputs, strict=True)]
    known = {} if known is None else known
    new = [case for case in dict.fromkeys(cases) if case not in known]
    for start in range(0, len(new), _CHUNK):
        progress(start, len(new))
        chunk = new[start:][:_CHUNK]
        found = ((q and q.usable) or 0.0 for q in assess(judge, chunk))
        known.update(zip(chunk, found, strict=True))
    if new:
        progress(len(new), len(new))
    return 100 * np.array([known[case] for case in cases])


def dev_share(judge: Judge, items: Sequence[Item], rewrites: Sequence[Rewrite]) -> dict[str, float]:
    """The judge reads only the rewrites that do not have their quality yet."""
    pairs = list(zip(items, rewrites, strict=True))[:DEV_SENTENCES]
    known = {Case(r.source, r.text, r.to): r.quality.usable or 0 for _, r in pairs if r.quality}
    found = chances(judge, [item for item, _ in pairs], [r.text for _, r in pairs], known=known)
    return {"usable": round(float(found.mean()), 2)}


def withholding(usable: np.ndarray) -> list[dict[str, float]]:
    """For each `min_quality` that some pass: the share withheld, and the rest's usable share."""
    return [
        {
            "min_quality": bar,
            "withheld": round(100 * float(1 - passed.mean()), 1),
            "usable": round(float(usable[passed].mean()), 1),
        }
        for bar in _THRESHOLDS
        if (passed := usable >= 100 * bar).any()
    ]
