"""raytst demo, train, sweep and settings."""

import itertools
import json
import shlex
from typing import Annotated, Any

from typer import Argument, Option

from raytst import api
from raytst.cli import options as o
from raytst.cli.results import print_scores
from raytst.console import console, note, printable, table
from raytst.storage import Location

Resume = Annotated[bool, Option("--resume", help="Continue the run that is in --out.")]

DEMO_SETTINGS = {"budget": 0.3, "batch_size": 64, "learning_rate": 3e-3, "dropout": 0}
_DEMO_TEXTS = {
    "positive": ["The soup was COLD and the waiter was rude.", "We paid $18.50, and it was bland."],
    "negative": ["My sister loved the terrace at Café Müller!", "The delivery was really fast."],
}


def demo(
    out: Annotated[str | None, Option(metavar="RUN", help="Default: runs/demo.")] = None,
    address: o.Address = None,
) -> None:
    """Train and compare both papers' methods on a synthetic corpus. Downloads nothing."""
    from raytst.cluster import pipeline
    from raytst.cluster.resources import Placement
    from raytst.corpus.corpus import Corpus
    from raytst.evaluation.evaluator import Protocol, evaluate
    from raytst.methods import settings_for
    from raytst.runs.folder import Run

    note("The demo corpus is synthetic, and much easier than real text.")
    run, corpus = Run(Location.of(out or unused("runs/demo"))), Corpus("demo", by_name=True)
    methods = {m: (m, settings_for(m, "fast", DEMO_SETTINGS)) for m in ("samlm", "racoln")}
    pipeline.train(corpus, run, methods, Placement(address))
    models = {name: (run.folder / name).uri for name in methods}
    scores = evaluate(corpus, list(models.values()), Protocol(), baselines=True)
    for row, name in zip(scores, methods, strict=False):
        row["system"] = name
    run.scores.write_json(scores)

    rewriters = [api.load(model) for model in models.values()]
    rows = (
        [text, to, *(rewriter.transfer(text, to)[0].text for rewriter in rewriters)]
        for to, texts in _DEMO_TEXTS.items()
        for text in texts
    )
    console().print(table(["source", "to", *methods], rows))
    print("\nScores on the synthetic test split:\n")
    print_scores(scores)
    print(f'\nTry: raytst transfer {run.folder} --to positive "The room was dirty."')


def unused(path: str) -> str:
    """`path`, or the first of path-2, path-3, ... that does not exist."""
    names = itertools.chain([path], (f"{path}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not Location.of(name).exists())


@o.with_flags(o.TRAINING_FLAGS)
def train(
    corpus: o.CorpusArgument,
    out: o.Out,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="seq2seq (the default for English or pairs), samlm, racoln or editor.",
        ),
    ] = None,
    sets: o.Sets = None,
    resume: Resume = False,
    **flags: Any,
) -> None:
    """Train a model."""
    trained = api.train(
        corpus, out, method=method, settings=o.overrides(sets), resume=resume, **flags
    )
    _print_trained(trained)


@o.with_flags(o.TRAINING_FLAGS)
def sweep(
    corpus: o.CorpusArgument,
    out: o.Out,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Default: samlm and racoln, or seq2seq for pairs."),
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, metavar="N", help="For each method. Default: 6.")
    ] = None,
    time_budget: Annotated[
        float | None, Option(metavar="MINUTES", help="For all, the winner's training included.")
    ] = None,
    trial_budget: Annotated[
        float | None, Option(metavar="SHARE", help="Of the full schedule. Default: 0.25.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="End by serving the winner.")] = False,
    sets: o.Sets = None,
    resume: Resume = False,
    **flags: Any,
) -> None:
    """Search settings with Ray Tune and Optuna, and train the winner in full."""
    from raytst.runs.folder import Run
    from raytst.runs.ledger import BEST, TRIALS, changes, leaderboard

    trained = api.sweep(
        corpus,
        out,
        methods=method,
        trials=trials,
        time_budget=time_budget,
        trial_budget=trial_budget,
        settings=o.overrides(sets),
        resume=resume,
        **flags,
    )
    run = Run(Location.of(trained))
    console().print(leaderboard(trained.trials), "")
    for name in dict.fromkeys(trial["method"] for trial in trained.trials):
        best = next(trial for trial in trained.trials if trial["method"] == name)
        if best["dev"]:
            score = f"{run.objective} {best['dev'][run.objective]:.1f}"
            print(f"Best {name} trial: {best['name']}, dev {score}, {changes(best)}")
    print("\nThe winner on the test split:\n")
    print_scores(run.scores.read_json())
    print(printable(f"\nAll trials: {run.folder / TRIALS}\nIts settings: {run.folder / BEST}"))
    _print_trained(trained)
    if serve:
        _serve_winner(trained, flags["address"])


def _serve_winner(trained: api.Trained, address: str | None) -> None:
    from raytst.cluster.deploy import deploy
    from raytst.cluster.runtime import cluster_address
    from raytst.cluster.serve import serve_forever
    from raytst.model_folder import read_card
    from raytst.serving.config import ServeConfig

    if not cluster_address(address):  # a private Ray ends with this process
        return serve_forever(ServeConfig.checked({"model": trained.path}), "127.0.0.1", 8000, None)
    url, card = deploy(Location.of(trained), address), read_card(Location.of(trained))[1]
    body = shlex.quote(json.dumps({"text": "Your text.", "to": (card.targets or card.styles)[-1]}))
    print(f"\nServing {card.id}. On the head, or through `ray attach cluster.yaml -p PORT`:")
    print(f"curl {url}/transfer -H 'Content-Type: application/json' -d {body}")


def _print_trained(trained: api.Trained) -> None:

    shown = ("joint", "accuracy", "self_bleu", "ref_bleu", "perplexity")
    scores = ", ".join(f"{name} {trained.dev[name]:.1f}" for name in shown if name in trained.dev)
    print(printable(f"Model: {trained.path.partition('?')[0]}/model ({trained.method})"))
    print(f"The papers' metrics, on dev: {scores}")
    if "usable" in trained.dev:
        _print_usable(trained)
    else:
        print(
            "These do not say how many rewrites are usable. For an estimate of that, give the "
            "model a judge: raytst calibrate MODEL --corpus CORPUS --out NEW_MODEL"
        )


def _print_usable(trained: api.Trained) -> None:
    from raytst.runs.folder import Run
    from raytst.runs.samples import random_rewrites

    if rewrites := random_rewrites(Run(Location.of(trained)), 5):
        print("Picked at random, with the chance that each is usable:\n")
        rows = ([r.to, r.source, r.text, r.quality and r.quality.usable] for r in rewrites)
        console().print(table(["to", "source", "rewrite", "usable"], rows), "")
    print(f"An estimated {trained.dev['usable']:.0f}% of its dev rewrites are usable.")


def settings(method: Annotated[str, Argument(metavar="METHOD")] = "samlm") -> None:
    """List a method's settings, with their values in each preset."""
    from raytst.methods import presets_of, settings_for

    names = presets_of(method)
    presets = [settings_for(method, preset, {}) for preset in names]
    values = [{k: "auto" if v is None else str(v) for k, v in preset} for preset in presets]
    rows = (
        [name, *(preset[name] for preset in values), field.description]
        for name, field in type(presets[0]).model_fields.items()
        if field.description
    )
    console().print(table(["setting", *names, "meaning"], rows))
