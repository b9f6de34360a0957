"""Gather what a run has, and fill the report's template with it."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import optuna
import torch

from raytst.console import cell
from raytst.errors import UserError
from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.scores import collapses, quick_scores
from raytst.methods.base import Method
from raytst.model_folder import CARD, is_model, read_card
from raytst.report import plots
from raytst.report.comparison import compare
from raytst.report.usable import usable_share
from raytst.rewriter import Rewrite, Rewriter
from raytst.runs.fitting import read_history
from raytst.runs.folder import STUDY, Run
from raytst.runs.ledger import Ledger, Trial, changes
from raytst.runs.plan import Plan
from raytst.storage import Location

_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_SENTENCES, _SAMPLES = 400, 12


def write_report(run: Run, file: Location, others: Sequence[Location] = ()) -> None:
    """`others` are runs or models to set beside this run's."""
    named = {child.name: child for child in run.folder.children() if _holds_model(child)}
    folders = named or ({"": run.folder} if is_model(run.folder) else {})
    comparison = _comparison(run, named, others)
    trials = Ledger(run).trials()
    study = (run.folder / STUDY).read_json() if (run.folder / STUDY).exists() else []
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, not matplotlib
        shared = comparison["shared"] if comparison else []
        models = [_describe(run, name, folder, shared) for name, folder in folders.items()]
        curves = {model["name"]: model["curve"] for model in models if model["curve"]}
        shares = dict(_importances(trials, run.objective))
        history = read_history(run.folder) if not models else []
        facts = {
            "name": run.folder.name,
            "objective": run.objective,
            "comparison": comparison,
            "corpus": run.manifest.get("corpus", ""),
            "models": sorted(models, key=lambda model: -model["dev"][run.objective]),
            "unfinished": plots.training(history) if history else None,
            "test": run.scores.read_json() if run.scores.exists() else [],
            "trade_off": plots.trade_off(curves, trials) if curves else None,
            "trials": trials,
            "importances": plots.importances(shares, run.objective) if shares else None,
            "study": study,
            "study_plot": plots.masking(study) if study else None,
        }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"cell": cell, "changes": changes, "edited": _edited}
    template = resources.files("raytst.report").joinpath("template.html").read_text("utf-8")
    file.write_bytes(environment.from_string(template).render(facts).encode())


def _comparison(
    run: Run, named: dict[str, Location], others: Sequence[Location]
) -> dict[str, Any] | None:
    """Of the run's own models, or else of its best and the others."""
    places = {str(place): place for place in (run.folder, *others)} if others else named
    rewriters, plans = {}, []
    for name, place in places.items() if len(places) > 1 else ():
        rewriters[name] = rewriter = Rewriter.load(place, "cpu")
        model = rewriter._engine.model
        plan = Plan(Run(place) if others else run, model.name, model.settings)
        plans += [plan] if plan.can_be_judged else []
    return compare(rewriters, plans) if rewriters and (plans or others) else None


def _holds_model(folder: Location) -> bool:
    return folder.is_folder() and (folder / "model" / CARD).exists()


def _describe(run: Run, name: str, folder: Location, shared: list[Item]) -> dict[str, Any]:
    """`shared` are a comparison's sentences. A run of corrections has too few of its own."""
    rewriter, card, history = (
        Rewriter.load(folder, "cpu"),
        read_card(folder)[1],
        read_history(folder),
    )
    model = rewriter._engine.model
    plan = Plan(run, card.method, model.settings)
    # A user may have deleted the stages, which hold the dev sentences and their judges.
    judges = plan.judges() if plan.can_be_judged else None
    items = plan.dev_items()[:_SENTENCES] if judges else []
    judged = max(items, shared, key=len) if card.has_quality else []
    curve = [
        quick_scores(items, [r.text for r in rewrite_items(rewriter, items, strength)], judges)
        | {"strength": strength}
        for strength in _STRENGTHS
        if judges
    ]
    return {
        "name": name or card.method,
        "id": card.id,
        "dev": card.dev,
        "warnings": list(collapses(card.dev)) if "copies" in card.dev else [],
        "usable": usable_share(rewriter, judged) if judged else None,
        "curve": curve,
        "training": plots.training(history) if history else None,
        "samples": list(_samples(rewriter, list(dict.fromkeys(items))[:_SAMPLES])),
        "spaces": _spaces(model, items),
    }


def _samples(rewriter: Rewriter, items: Sequence[Item]) -> Iterator[dict[str, Any]]:
    masks: list[dict[str, Any]] = [{"tokens": []}] * len(items)
    with contextlib.suppress(UserError):  # the method does not mask
        masks = rewriter.mask([i.text for i in items], context=[i.context for i in items])
    for item, rewrite, mask in zip(items, rewrite_items(rewriter, items), masks, strict=True):
        yield {
            "context": item.context,
            "rewrite": rewrite,
            "attribution": _segments(item.text, mask["tokens"], lambda token: token["attribution"]),
        }


def _edited(rewrite: Rewrite) -> list[tuple[str, Any]]:
    return _segments(rewrite.source, rewrite.to_dict()["edits"], lambda edit: edit["replacement"])


def _segments(
    source: str, spans: list[dict[str, Any]], value: Callable[[dict[str, Any]], Any]
) -> list[tuple[str, Any]]:
    """The source in pieces, each with its span's value, or None between spans."""
    segments: list[tuple[str, Any]] = []
    position = 0
    for span in spans:
        segments.append((source[position : span["start"]], None))
        segments.append((source[span["start"] : span["end"]], value(span)))
        position = span["end"]
    return [*segments, (source[position:], None)]


@torch.no_grad()
def _spaces(model: Method[Any], items: Sequence[Item]) -> str | None:
    if len(items) < 10:
        return None
    targets = [item.target for item in items]
    spaces = model.latent_spaces([item.text for item in items], [*map(model.styles.index, targets)])
    return plots.spaces(spaces, targets) if spaces else None


def _importances(trials: Sequence[Trial], objective: str) -> Iterator[tuple[str, dict[str, float]]]:
    """Optuna's fANOVA, for each method with several settings and enough scored trials."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for method in dict.fromkeys(trial["method"] for trial in trials):
        scored = [trial for trial in trials if trial["method"] == method and trial["dev"]]
        if len({trial["dev"][objective] for trial in scored}) < 3:
            continue
        seen = {key: [trial["values"][key] for trial in scored] for key in scored[0]["values"]}
        ranges: dict[str, Any] = {
            key: optuna.distributions.FloatDistribution(min(values), max(values))
            if all(type(value) in (int, float) for value in values)
            else optuna.distributions.CategoricalDistribution(list(dict.fromkeys(values)))
            for key, values in seen.items()
        }
        study = optuna.create_study()
        study.add_trials(
            optuna.create_trial(params=t["values"], distributions=ranges, value=t["dev"][objective])
            for t in scored
        )
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        yield method, optuna.importance.get_param_importances(study, evaluator=evaluator)
