"""Several models on the same dev sentences, under one judge."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raytst.errors import UserError, quoted
from raytst.evaluation.items import rewrite_items
from raytst.evaluation.scores import paired_p_value, resampled_means, statistics, totals
from raytst.evaluation.usable import chances
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine
from raytst.runs.plan import Plan

_SENTENCES, _SAMPLES = 400, 12
_TIE = 0.05  # the p-value from which a lead counts as a tie


def compare(engines: Mapping[str, Engine], plans: Sequence[Plan]) -> dict[str, Any]:
    """The run that has the most dev sentences for these models gives them, and the classifier."""
    targets = set.intersection(*({*engine.targets} for engine in engines.values()))
    choices = [
        ([item for item in plan.dev_items() if item.target in targets][:_SENTENCES], plan)
        for plan in plans
    ]
    if not any(items for items, _ in choices):
        raise UserError(
            f"{quoted(engines)} cannot be compared. They need a target style in common, and "
            "one of the runs needs its `stages` folder."
        )
    items, plan = max(choices, key=lambda choice: len(choice[0]))
    metrics = plan.metric_models()
    rewrites = {name: rewrite_items(Rewriter(engine), items) for name, engine in engines.items()}
    stats = {
        n: statistics(items, [r.text for r in found], metrics) for n, found in rewrites.items()
    }
    if judge := next((engine.judge for engine in engines.values() if engine.judge), None):
        for name, found in rewrites.items():
            stats[name]["usable"] = chances(judge, items, [r.text for r in found])
    by, scores = "usable" if judge else "joint", {n: totals(each) for n, each in stats.items()}
    samples = {name: resampled_means(each[by]) for name, each in stats.items()}
    ranking = sorted(scores, key=lambda name: -scores[name][by])
    different = [
        row for row in zip(*rewrites.values(), strict=True) if len({r.text for r in row}) > 1
    ]
    return {
        "run": plan.run.folder.name,
        "has_learnt_dev": plan.has_learnt_dev,
        "shared": items,
        "sentences": len(items),
        "names": list(engines),
        "scores": {name: scores[name] for name in ranking},
        "by": by,
        "intervals": {n: np.percentile(v, [2.5, 97.5]).tolist() for n, v in samples.items()},
        "leaders": [n for n in ranking if paired_p_value(samples[n], samples[ranking[0]]) >= _TIE],
        "different": len(different),
        "samples": different[:_SAMPLES],
    }
