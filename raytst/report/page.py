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
from raytst.evaluation.scores import quick_scores
from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.model_folder import CARD, is_model
from raytst.report import plots
from raytst.report.comparison import compare
from raytst.report.usable import usable_share
from raytst.report.verdict import verdict
from raytst.rewriter import Rewrite, Rewriter
from raytst.rewriter.engine import Engine
from raytst.runs.fitting import read_history
from raytst.runs.folder import STUDY, Run
from raytst.runs.ledger import Ledger, Trial, changes
from raytst.runs.plan import Plan
from raytst.storage import Location

_STRENGTHS = (0.0, 0.25, DEFAULT_STRENGTH, 0.75, 1.0)
_PLOTTED = 400  # sentences in a t-SNE plot
_SAMPLES = 12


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
            "models": sorted(models, key=lambda model: -model["stored"][run.objective]),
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
    """Compare the run's best model with `others`, or with none given, the run's own models."""
    places = {str(place): place for place in (run.folder, *others)} if others else named
    if len(places) < 2:
        return None
    engines = {name: Engine.load(place, "cpu") for name, place in places.items()}
    plans = [
        Plan(Run(places[name]) if others else run, engine.model.name, engine.model.settings)
        for name, engine in engines.items()
    ]
    plans = [plan for plan in plans if plan.can_be_scored]
    return compare(engines, plans) if plans or others else None


def _holds_model(folder: Location) -> bool:
    return folder.name != "teacher" and folder.is_folder() and (folder / "model" / CARD).exists()


def _describe(run: Run, name: str, folder: Location, shared: list[Item]) -> dict[str, Any]:
    """The scores are measured again, so that the verdict, the tables and the plot agree.

    A model that has learnt its dev pairs keeps the scores that it had before it did.
    `shared` are a comparison's sentences, which the judge reads if the run has fewer of its own.
    """
    engine, history = Engine.load(folder, "cpu"), read_history(folder)
    rewriter, plan = Rewriter(engine), Plan(run, engine.model.name, engine.model.settings)
    dev, copy, curve, usable = dict(engine.info["dev"]), {}, [], None
    # A user may have deleted the stages, which hold the dev sentences and their classifier.
    items = plan.dev_items() if plan.can_be_scored else []
    by_strength = {strength: rewrite_items(rewriter, items, strength) for strength in _STRENGTHS}
    rewrites = by_strength[DEFAULT_STRENGTH]
    if items and not plan.has_learnt_dev:
        metrics = plan.metric_models()
        copy = quick_scores(items, [item.text for item in items], metrics)
        for strength, found in by_strength.items():
            scores = quick_scores(items, [rewrite.text for rewrite in found], metrics)
            curve.append(scores | {"strength": strength})
            dev |= scores if strength == DEFAULT_STRENGTH else {}
    if engine.judge and not plan.has_learnt_dev and (judged := max(items, shared, key=len)):
        found = rewrites if judged is items else rewrite_items(rewriter, judged)
        usable = usable_share(engine.judge, judged, found)
        dev["usable"], copy["usable"] = usable["share"], usable["share_of_copies"]
    return {
        "name": name or engine.model.name,
        "id": engine.info["id"],
        "stored": engine.info["dev"],
        "dev": dev,
        "baseline": copy,
        "sentences": len(items),
        "has_learnt_dev": plan.has_learnt_dev,
        "verdict": verdict(dev, copy),
        "usable": usable,
        "curve": curve,
        "training": plots.training(history) if history else None,
        "samples": _samples(rewriter, dict(zip(items, rewrites, strict=True))),
        "spaces": _spaces(engine.model, items[:_PLOTTED]),
    }


def _samples(rewriter: Rewriter, rewrites: dict[Item, Rewrite]) -> list[dict[str, Any]]:
    items = list(rewrites)[:_SAMPLES]
    masks: list[dict[str, Any]] = [{"tokens": []}] * len(items)
    with contextlib.suppress(UserError):  # the method does not mask
        masks = rewriter.mask([i.text for i in items], context=[i.context for i in items])
    return [
        {
            "context": item.context,
            "rewrite": rewrites[item],
            "attribution": _segments(item.text, mask["tokens"], lambda token: token["attribution"]),
        }
        for item, mask in zip(items, masks, strict=True)
    ]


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
def _spaces(model: Method[Any], items: Sequence[Item]) -> plots.Plot | None:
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
