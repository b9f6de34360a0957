"""Rewrites to show at the end of a run."""

import random

from raytst.evaluation.items import rewrite_items
from raytst.methods import method_named
from raytst.model_folder import read_card
from raytst.rewriter import Rewrite, Rewriter
from raytst.runs.folder import Run
from raytst.runs.plan import Plan


def random_rewrites(run: Run, count: int) -> list[Rewrite]:
    """Of dev sentences, unless the model has learnt those."""
    card = read_card(run.model)[1]
    plan = Plan(run, card.method, method_named(card.method).settings_type.stored(card.settings))
    items = plan.dev_items() if plan.can_be_scored and not plan.has_learnt_dev else []
    chosen = random.Random(card.seed).sample(items, min(count, len(items)))
    return rewrite_items(Rewriter.load(run.model), chosen)
