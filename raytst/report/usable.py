"""What the quality estimate says of a model's dev rewrites."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.scores import resampled_means
from raytst.evaluation.usable import DEV_SENTENCES, chances, withholding
from raytst.report import plots
from raytst.rewriter import Rewriter

_EXAMPLES = 4  # of each kind


def usable_share(rewriter: Rewriter, items: Sequence[Item]) -> dict[str, Any]:
    items = items[:DEV_SENTENCES]
    rewrites = rewrite_items(rewriter, items)
    usable = chances(rewriter._engine.estimator, items, [rewrite.text for rewrite in rewrites])
    judged = list(
        {rewrite.source: (rewrite, p) for rewrite, p in zip(rewrites, usable, strict=True)}.values()
    )
    return {
        "share": usable.mean(),
        "interval": np.percentile(resampled_means(usable), [2.5, 97.5]).tolist(),
        "sentences": len(items),
        "plot": plots.withholding(withholding(usable)),
        "good": [entry for entry in judged if entry[1] >= 70][:_EXAMPLES],
        "bad": [entry for entry in judged if entry[1] < 30][:_EXAMPLES],
    }
