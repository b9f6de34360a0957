"""What the judge says of a model's dev rewrites."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raytst.evaluation.items import Item
from raytst.evaluation.scores import resampled_means
from raytst.evaluation.usable import DEV_SENTENCES, chances, withholding
from raytst.quality.base import Judge
from raytst.report import plots
from raytst.rewriter import Rewrite

_EXAMPLES = 4  # of each kind


def usable_share(
    judge: Judge, items: Sequence[Item], rewrites: Sequence[Rewrite]
) -> dict[str, Any]:
    items, rewrites = items[:DEV_SENTENCES], rewrites[:DEV_SENTENCES]
    usable = chances(judge, items, [rewrite.text for rewrite in rewrites])
    judged = list(
        {rewrite.source: (rewrite, p) for rewrite, p in zip(rewrites, usable, strict=True)}.values()
    )
    return {
        "share": float(usable.mean()),
        "share_of_copies": float(chances(judge, items, [item.text for item in items]).mean()),
        "interval": np.percentile(resampled_means(usable), [2.5, 97.5]).tolist(),
        "sentences": len(items),
        "plot": plots.withholding(withholding(usable)),
        "good": [entry for entry in judged if entry[1] >= 70][:_EXAMPLES],
        "bad": [entry for entry in judged if entry[1] < 30][:_EXAMPLES],
    }
