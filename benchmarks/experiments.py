"""Run the experiments behind docs/results.md, and keep their scores as JSON.

    python benchmarks/experiments.py CORPORA PUBLISHED [NAME]... [--yardstick FILE]

CORPORA holds the folders yelp, amazon, imdb, snli, emotion and detox.
PUBLISHED/CORPUS/SYSTEM.STYLE are other systems' outputs. Runs go to --out, and scores to
benchmarks/scores. An experiment that has its scores is skipped unless it is named, and an
interrupted one resumes. Then benchmarks/results.py writes the page.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import raytst
from raytst.api import implied_by, open_corpus
from raytst.cluster import pipeline
from raytst.cluster.resources import Placement
from raytst.methods import settings_for
from raytst.runs.folder import Run
from raytst.runs.ledger import Ledger
from raytst.storage import Location

PAIRS = {"styles": {style: [style] for style in ("contradiction", "entailment")}}
SHORT, SHORTEST = 0.3, 0.15  # shares of the default schedule
SCORES = Path(__file__).parent / "scores"
ENCODER = {"encoder": "distilbert/distilbert-base-uncased"}
KEPT = (
    "system",
    "accuracy",
    "self_bleu",
    "sentence_self_bleu",
    "ref_bleu",
    "g_score",
    "perplexity",
    "joint",
    "copies",
)


@dataclass(frozen=True)
class Experiment:
    corpus: str
    models: dict[str, dict[str, Any]]  # a name starts with its method; the values are settings
    budget: float = 1.0
    reading: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None  # how many of the training rows, if not all
    scored: bool = True  # or else a later step scores it


EXPERIMENTS = {
    "yelp-samlm": Experiment("yelp", {"samlm": {}}, scored=False),
    "yelp-racoln": Experiment("yelp", {"racoln": {}}, scored=False),
    "yelp-editor": Experiment("yelp", {"editor": {}}, scored=False),
    "yelp-editor-20000": Experiment("yelp", {"editor": {}}, rows=20_000, scored=False),
    "yelp-editor-2000": Experiment("yelp", {"editor": {}}, rows=2000, scored=False),
    "yelp-editor-2000-distilbert": Experiment("yelp", {"editor": ENCODER}, rows=2000, scored=False),
    "detox-editor": Experiment("detox", {"editor": {}}, scored=False),
    "amazon-editor": Experiment("amazon", {"editor": {}}, SHORT),
    "imdb-editor": Experiment("imdb", {"editor": {}}, SHORT),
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


# Each step's corpus, the yardstick's flags, and the runs that it scores.
YARDSTICKS = {
    "yardstick-papers": ("yelp", ["--neural"], ["yelp-samlm", "yelp-racoln"]),
    "yardstick-editor": ("yelp", ["--neural"], ["yelp-editor"]),
    "yardstick-learning": (
        "yelp",
        ["--neural"],
        ["yelp-editor-2000", "yelp-editor-2000-distilbert", "yelp-editor-20000"],
    ),
    "yardstick-detox": ("detox", ["--from", "toxic"], ["detox-editor"]),
}


def brief(rows: list[dict[str, Any]]) -> dict[str, Any]:
    judge = rows[0]["signature"]["judge_test_accuracy"]
    rows = [{key: row[key] for key in KEPT} | {"system": Path(row["system"]).name} for row in rows]
    return {"judge": judge, "rows": rows}


def smaller(corpus: Path, rows: int, out: Path) -> Path:
    """A copy with a seeded sample of the training rows, as many of each style."""
    copy, files = out / f"{corpus.name}-{rows}", sorted(corpus.glob("train.*"))
    shutil.copytree(corpus, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for file in files:
        lines = random.Random(0).sample(file.read_text().splitlines(), rows // len(files))
        (copy / file.name).write_text("".join(f"{line}\n" for line in lines))
    return copy


def run_experiment(name: str, corpora: Path, out: Path, workers: int | None) -> dict[str, Any]:
    experiment = EXPERIMENTS[name]
    path = corpora / experiment.corpus
    started = time.monotonic()
    source = smaller(path, experiment.rows, out) if experiment.rows else path
    corpus = open_corpus(source, **experiment.reading)
    models = {}
    for model, changes in experiment.models.items():
        method = model.partition("-")[0]
        values = implied_by(corpus) | changes | {"budget": experiment.budget}
        models[model] = method, settings_for(method, "fast", values)
    pipeline.train(
        corpus, Run(Location.of(out / name)), models, Placement(workers=workers), resume=True
    )
    result = {"budget": experiment.budget, "minutes": round((time.monotonic() - started) / 60, 1)}
    folders = [out / name / (model if len(models) > 1 else "") for model in models]
    if not experiment.scored:
        return result | {"dev": raytst.load(folders[0]).info["dev"]}
    rows = raytst.evaluate(path, folders, baselines=True, **experiment.reading)
    for row, model in zip(rows, models, strict=False):
        row["system"] = model
    return result | brief(rows)


def rewritten(corpus: Path, run: Path, strength: float = 0.5) -> Path:
    """The prefix of a two-style model's rewrites of the test set, which are written once."""
    prefix, rewriter = run / f"{run.name}-{round(100 * strength)}", raytst.load(run)
    for style, target in zip(rewriter.styles, reversed(rewriter.styles), strict=True):
        if not (file := prefix.with_suffix(f".{style}")).exists():
            sources = (corpus / f"test.{style}").read_text().splitlines()
            rewrites = rewriter.transfer(sources, target, strength=strength)
            file.write_text("".join(f"{rewrite.text}\n" for rewrite in rewrites))
    return prefix


def study_masking(corpora: Path, out: Path) -> dict[str, Any]:
    corpus = open_corpus(corpora / "yelp")
    run = Run(Location.of(out / "yelp-samlm"))
    return {"rows": pipeline.study_masking(corpus, run, settings_for("samlm", "fast", {}))}


def score_published(corpus: str, corpora: Path, published: Path, out: Path) -> dict[str, Any]:
    systems = sorted({file.with_suffix("") for file in (published / corpus).iterdir()})
    runs = ["yelp-editor", "yelp-samlm", "yelp-racoln"] if corpus == "yelp" else []
    ours = [rewritten(corpora / corpus, out / run) for run in runs]
    rows = raytst.evaluate(corpora / corpus, [*ours, *systems], baselines=True)
    for row, run in zip(rows, runs, strict=False):
        row["system"] = run.replace("yelp-", "raytst ")
    return brief(rows)


def score_strengths(corpora: Path, out: Path) -> dict[str, Any]:
    strengths = [0, 0.25, 0.5, 0.75, 1]
    systems = [rewritten(corpora / "yelp", out / "yelp-editor", s) for s in strengths]
    rows = raytst.evaluate(corpora / "yelp", systems)
    return brief([row | {"system": str(s)} for row, s in zip(rows, strengths, strict=True)])


def score_table_12(corpora: Path, published: Path, out: Path) -> dict[str, Any]:
    systems = {
        m: rewritten(corpora / "yelp", out / f"yelp-{m}") for m in ("samlm", "racoln", "editor")
    }
    systems["dirr"] = published / "yelp" / "dirr"
    metrics = ["overlap", "meteor", "embedding", "naturalness"]
    rows = raytst.evaluate(corpora / "yelp", list(systems.values()), metrics=metrics)
    numbers = ({k: v for k, v in row.items() if isinstance(v, float)} for row in rows)
    return {"rows": [row | {"system": name} for row, name in zip(numbers, systems, strict=True)]}


def measure_by_yardstick(name: str, script: Path, corpora: Path, out: Path) -> dict[str, Any]:
    """Score test rewrites with judges from outside raytst."""
    corpus, flags, runs = YARDSTICKS[name]
    systems = [rewritten(corpora / corpus, out / run) for run in runs]
    lines = subprocess.check_output([sys.executable, script, corpora / corpus, *systems, *flags])
    return dict(zip(runs, map(json.loads, lines.splitlines()), strict=True))


def sweep(corpora: Path, out: Path) -> dict[str, Any]:
    earlier = Ledger(Run(Location.of(out / "yelp-sweep"))).trials()  # if this resumes
    started = time.monotonic() - sum(trial["seconds"] for trial in earlier)
    trained = raytst.sweep(corpora / "yelp", out / "yelp-sweep", trial_budget=0.1, resume=True)
    return {
        "minutes": round((time.monotonic() - started) / 60, 1),
        "trials": trained.trials,
        "dev": trained.dev,
    } | brief(json.loads((out / "yelp-sweep" / "scores.json").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    parser.add_argument("--scores", type=Path, default=SCORES)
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
    steps["strengths"] = lambda: score_strengths(corpora, out)
    for name in YARDSTICKS if args.yardstick else ():
        steps[name] = lambda name=name: measure_by_yardstick(name, args.yardstick, corpora, out)
    for name in args.names or [
        name for name in steps if not (args.scores / f"{name}.json").exists()
    ]:
        (args.scores / f"{name}.json").write_text(json.dumps(steps[name]()) + "\n")


if __name__ == "__main__":
    main()
