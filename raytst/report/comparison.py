"""Several models on the same dev sentences, under one judge."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raytst.errors import UserError, quoted
from raytst.evaluation.items import rewrite_items
from raytst.evaluation.scores import paired_p_value, resampled_means, statistics, totals
from raytst.evaluation.usable import chances
from raytst.rewriter import Rewriter
from raytst.runs.plan import Plan

_SENTENCES, _SAMPLES = 400, 12
_CHANCE = 0.05  # the p-value from which a lead counts as a tie


def compare(rewriters: Mapping[str, Rewriter], plans: Sequence[Plan]) -> dict[str, Any]:
    """The sentences and the judge are those of the run that has most for all the models."""
    targets = set.intersection(*({*rewriter.targets} for rewriter in rewriters.values()))
    choices = [
        ([item for item in plan.dev_items() if item.target in targets][:_SENTENCES], plan)
        for plan in plans
    ]
    if not any(items for items, _ in choices):
        raise UserError(
            f"{quoted(rewriters)} cannot be compared. They need a target style in common, and "
            "one of the runs needs its `stages` folder."
        )
    items, plan = max(choices, key=lambda choice: len(choice[0]))
    judges = plan.judges()
    rewrites = {name: rewrite_items(rewriter, items) for name, rewriter in rewriters.items()}
    stats = {n: statistics(items, [r.text for r in found], judges) for n, found in rewrites.items()}
    judging = (r for r in rewriters.values() if r.info["quality"])
    if first := next(judging, None):
        for name, found in rewrites.items():
            stats[name]["usable"] = chances(first._engine.estimator, items, [r.text for r in found])
    by, scores = "usable" if first else "joint", {n: totals(each) for n, each in stats.items()}
    samples = {name: resampled_means(each[by]) for name, each in stats.items()}
    ranking = sorted(scores, key=lambda name: -scores[name][by])
    different = [
        row for row in zip(*rewrites.values(), strict=True) if len({r.text for r in row}) > 1
    ]
    return {
        "run": plan.run.folder.name,
        "shared": items,
        "sentences": len(items),
        "names": list(rewriters),
        "scores": {name: scores[name] for name in ranking},
        "by": by,
        "intervals": {n: np.percentile(v, [2.5, 97.5]).tolist() for n, v in samples.items()},
        "leaders": [
            n for n in ranking if paired_p_value(samples[n], samples[ranking[0]]) >= _CHANCE
        ],
        "different": len(different),
        "samples": different[:_SAMPLES],
    }
