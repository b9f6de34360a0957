"""Build the stages that training needs, in order, skipping those that the run already has."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from raytst.cluster import data
from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity
from raytst.cluster.tasks import run_side_by_side
from raytst.console import note
from raytst.errors import UserError
from raytst.runs.annotate import mark_again
from raytst.runs.fitting import build_classifier, build_encoder, build_language_model
from raytst.runs.plan import Plan


def prepare(plans: Sequence[Plan], capacity: Capacity) -> None:
    for plan in plans:
        build_encoder(plan)
        if not plan.tokens.done:
            _describe_tokens(plan, plan.tokens.build(partial(data.tokenise, plan)).facts)
        if plan.tokens.facts["words"] < 2:
            raise UserError(
                f"almost no word occurs {plan.settings.min_count} times in the training rows. "
                "Add rows, or use --set min_count=1."
            )
    _train_helpers(plans, capacity)
    for plan in plans:
        if earlier := plan.run.finished(plan.attribution_key):
            source = earlier[0].files
            plan.marks.build(
                partial(mark_again, source, method=plan.method, settings=plan.settings)
            )
        else:
            note(f"Attributing and marking tokens for {plan.method}")
            plan.marks.build(partial(data.annotate, plan, capacity=capacity))


def _describe_tokens(plan: Plan, facts: dict[str, Any]) -> None:
    limit = plan.settings.max_tokens
    note(f"Tokenised {facts['sentences']:,} training sentences; {facts['words']:,} words are known")
    if facts["long_rows"]:
        note(f"{facts['long_rows']:,} training rows over {limit} tokens were split")
    if facts["long_contexts"]:
        note(
            f"{facts['long_contexts']:,} contexts are over {limit} tokens, and only their ends "
            "are read. Raise max_tokens to read more."
        )


def _train_helpers(plans: Sequence[Plan], capacity: Capacity) -> None:
    """The helpers are small, so they train side by side, each as one task, rather than by DDP."""
    builds: dict[str, Callable[[str], None]] = {}
    labelled = {}
    for plan in plans:
        for name in plan.specs:
            stage = plan.classifier(name)
            if not stage.done and stage.key not in builds:
                builds[stage.key] = partial(build_classifier, plan, name)
                kind = plan.specs[name]
                diverse = "diversity-" * bool(kind.lambda_con)
                labelled[f"{name} ({diverse}{'bi' * kind.bidirectional}{kind.cell})"] = stage
    for plan in plans:
        if not plan.language_model.done:
            builds[plan.language_model.key] = partial(build_language_model, plan)
    if not builds:
        return
    note(f"Training {len(labelled)} helper classifiers")
    with watching({label: stage.folder for label, stage in labelled.items()}):
        run_side_by_side(builds.values(), capacity)
    scores = (f"{label} {s.facts['accuracy']:.1f}%" for label, s in labelled.items())
    note(f"Dev accuracy: {', '.join(scores)}")
