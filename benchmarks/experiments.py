"""Run the experiments behind docs/results.md, and keep their scores as JSON.

    python benchmarks/experiments.py CORPORA PUBLISHED [NAME]... [--out runs/results]

CORPORA holds the folders yelp, amazon, imdb, snli and emotion. PUBLISHED/CORPUS/SYSTEM.STYLE are
other systems' outputs. Finished experiments are skipped, and interrupted ones resume. Then
benchmarks/results.py writes the page.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import raytst
from raytst.api import implied_by, open_corpus
from raytst.cluster import pipeline
from raytst.methods import settings_for
from raytst.runs.folder import Run
from raytst.storage import Location

PAIRS = {"styles": {style: [style] for style in ("contradiction", "entailment")}}
SHORT, SHORTEST = 0.3, 0.15  # shares of the default schedule


@dataclass(frozen=True)
class Experiment:
    corpus: str
    models: dict[str, dict[str, Any]]  # a name starts with its method; the values are settings
    budget: float = 1.0
    reading: dict[str, Any] = field(default_factory=dict)


EXPERIMENTS = {
    "yelp-samlm": Experiment("yelp", {"samlm": {}}),
    "yelp-racoln": Experiment("yelp", {"racoln": {}}),
    "amazon": Experiment("amazon", {"samlm": {}, "racoln": {}}, SHORT),
    "imdb": Experiment("imdb", {"samlm": {}, "racoln": {}}, SHORT),
    "emotion": Experiment("emotion", {"samlm": {}}, SHORT),
    "snli-pair": Experiment(
        "snli", {"samlm": {}}, SHORT, PAIRS | {"text_column": "sentence1+sentence2"}
    ),
    "snli-context": Experiment(
        "snli", {"samlm": {}}, SHORT, PAIRS | {"context_column": "sentence1"}
    ),
    # One attempt each, so that retrying does not hide what a variant lacks.
    "variants": Experiment(
        "yelp",
        {
            "samlm": {"attempts": 1},
            "samlm-without-fine-tuning": {"attempts": 1, "finetune_epochs": 0},
            "samlm-generational": {"attempts": 1, "variant": "generational"},
            "samlm-ensemble": {"attempts": 1, "variant": "ensemble"},
        },
        SHORTEST,
    ),
    "ablations": Experiment(
        "yelp",
        {
            "racoln": {"attempts": 1},
            "racoln-without-reverse-attention": {"attempts": 1, "reverse_attention": False},
            "racoln-without-stylizer": {"attempts": 1, "stylizer": False},
            "racoln-without-content-loss": {"attempts": 1, "lambda_content": 0},
        },
        SHORTEST,
    ),
}


def run_experiment(name: str, corpora: Path, out: Path, workers: int | None) -> dict[str, Any]:
    experiment = EXPERIMENTS[name]
    flags = dict.fromkeys(("text_column", "style_column", "context_column", "styles"))
    corpus = open_corpus(corpora / experiment.corpus, **flags | experiment.reading)
    models = {}
    for model, changes in experiment.models.items():
        method = model.partition("-")[0]
        values = implied_by(corpus) | changes | {"budget": experiment.budget}
        models[model] = method, settings_for(method, "fast", values)
    started = time.monotonic()
    pipeline.train(corpus, Run(Location.of(out / name)), models, workers, resume=True)
    minutes = (time.monotonic() - started) / 60
    folders = [out / name / (model if len(models) > 1 else "") for model in models]
    rows = raytst.evaluate(
        corpora / experiment.corpus, folders, baselines=True, **experiment.reading
    )
    for row, model in zip(rows, models, strict=False):
        row["system"] = model
    dev = raytst.load(folders[0]).info["dev"]
    return {"budget": experiment.budget, "minutes": round(minutes, 1), "rows": rows, "dev": dev}


def study_masking(corpora: Path, out: Path) -> dict[str, Any]:
    corpus = open_corpus(corpora / "yelp", None, None, None, None)
    run = Run(Location.of(out / "yelp-samlm"))
    return {"rows": pipeline.study_masking(corpus, run, settings_for("samlm", "fast", {}))}


def score_published(corpus: str, corpora: Path, published: Path, out: Path) -> dict[str, Any]:
    """On Yelp our two models come first, so that the paired tests are against SA-MLM."""
    systems = sorted({file.with_suffix("") for file in (published / corpus).iterdir()})
    ours = [out / "yelp-samlm", out / "yelp-racoln"] if corpus == "yelp" else []
    rows = raytst.evaluate(corpora / corpus, [*ours, *systems], baselines=True)
    for row in rows:
        row["system"] = Path(row["system"]).name
    return {"rows": rows}


def score_table_12(corpora: Path, published: Path, out: Path) -> dict[str, Any]:
    systems = [out / "yelp-samlm", out / "yelp-racoln", published / "yelp" / "dirr"]
    metrics = ["overlap", "meteor", "embedding", "naturalness"]
    rows = raytst.evaluate(corpora / "yelp", systems, metrics=metrics)
    return {"rows": [row | {"system": Path(row["system"]).name} for row in rows]}


def measure_by_yardstick(script: Path, corpora: Path, out: Path, run: str) -> dict[str, Any]:
    """Write a Yelp model's test rewrites, and score them with judges from outside raytst."""
    rewriter = raytst.load(out / run)
    for style, target in zip(rewriter.styles, reversed(rewriter.styles), strict=True):
        sources = (corpora / "yelp" / f"test.{style}").read_text().splitlines()
        lines = (rewrite.text + "\n" for rewrite in rewriter.transfer(sources, target))
        (out / f"{run}.{style}").write_text("".join(lines))
    command = [sys.executable, script, corpora / "yelp", out / run, "--neural"]
    return json.loads(subprocess.check_output(command))


def sweep(corpora: Path, out: Path) -> dict[str, Any]:
    started = time.monotonic()
    trained = raytst.sweep(corpora / "yelp", out / "yelp-sweep", trial_budget=SHORTEST, resume=True)
    return {
        "minutes": round((time.monotonic() - started) / 60, 1),
        "trials": trained.trials,
        "dev": trained.dev,
        "rows": json.loads((out / "yelp-sweep" / "scores.json").read_text()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--yardstick", type=Path, help="the path of yardstick.py")
    args = parser.parse_args()
    corpora, published, out = args.corpora, args.published, args.out

    steps: dict[str, Any] = {
        name: lambda name=name: run_experiment(name, corpora, out, args.workers)
        for name in EXPERIMENTS
    }
    steps["masking"] = lambda: study_masking(corpora, out)
    for corpus in ("yelp", "amazon", "imdb"):
        steps[f"published-{corpus}"] = lambda c=corpus: score_published(c, corpora, published, out)
    steps["table-12"] = lambda: score_table_12(corpora, published, out)
    steps["yelp-sweep"] = lambda: sweep(corpora, out)
    for run in ("yelp-samlm", "yelp-racoln", "yelp-sweep") if args.yardstick else ():
        steps[f"yardstick-{run}"] = lambda r=run: measure_by_yardstick(
            args.yardstick, corpora, out, r
        )
    for name in args.names or steps:
        if not (file := out / f"{name}.json").exists():
            file.write_text(json.dumps(steps[name](), indent=1))


if __name__ == "__main__":
    main()
