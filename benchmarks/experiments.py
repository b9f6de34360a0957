"""Run the experiments behind docs/results.md, and keep their scores as JSON.

    python benchmarks/experiments.py [NAME]... [--corpora FOLDER] [--published FOLDER]

A corpus is the folder of its name in --corpora, or else raytst's named corpus, which is downloaded.
PUBLISHED/CORPUS/SYSTEM.STYLE are other systems' outputs. Runs go to --out, and scores to
--scores. An experiment that has its scores is skipped unless it is named, and an interrupted one
resumes. Then `python -m benchmarks.results` writes the page.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import raytst
from raytst.api import open_corpus
from raytst.cluster import pipeline
from raytst.cluster.resources import Placement
from raytst.corpus.lengths import implied_by
from raytst.evaluation.items import rewrite_items, test_items
from raytst.methods import settings_for
from raytst.model_folder import read_card
from raytst.runs.folder import Run
from raytst.storage import Location

PAIRS = {"styles": {style: [style] for style in ("contradiction", "entailment")}}
SHORT, SHORTEST = 0.3, 0.15  # shares of the default schedule
SCORES = Path(__file__).parent / "scores"
ENCODER = {"encoder": "distilbert/distilbert-base-uncased"}
OUTSIDE_MODELS = {
    "judge": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "language_model": "distilbert/distilgpt2",
}
# The smaller experiments mask more than SA-MLM's default, and leave out one cost of the editor's.
SAMLM, EDITOR = {"lambda_eps": 1.2}, {"phrase_cost": 0}
SWEEPS = {"samlm": (2, {"lambda_eps": [1.2, 3]}), "racoln": (6, {})}  # trials, and choices
VOCABULARY = {"min_rows": 1}  # the corpora are public, so the models may list their rare words
KEPT = (
    "system",
    "accuracy",
    "self_bleu",
    "sentence_self_bleu",
    "ref_bleu",
    "g_score",
    "perplexity",
    "pretrained_perplexity",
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
    "yelp-editor-2000": Experiment("yelp", {"editor": {}}, rows=2000, scored=False),
    "yelp-editor-2000-distilbert": Experiment("yelp", {"editor": ENCODER}, rows=2000, scored=False),
    "detox-editor": Experiment("detox", {"editor": {}}, scored=False),
    "amazon-editor": Experiment("amazon", {"editor": EDITOR}, SHORT),
    "imdb-editor": Experiment("imdb", {"editor": EDITOR}, SHORT),
    "amazon": Experiment("amazon", {"samlm": SAMLM, "racoln": {}}, SHORT),
    "imdb": Experiment("imdb", {"samlm": SAMLM, "racoln": {}}, SHORT),
    "emotion": Experiment("emotion", {"samlm": SAMLM}, SHORT),
    "snli-pair": Experiment(
        "snli", {"samlm": SAMLM}, SHORT, PAIRS | {"text_column": "sentence1+sentence2"}
    ),
    "snli-context": Experiment(
        "snli", {"samlm": SAMLM}, SHORT, PAIRS | {"context_column": "sentence1"}
    ),
}


@dataclass(frozen=True)
class Folders:
    corpora: Path | None
    published: Path | None
    out: Path

    def corpus(self, name: str) -> str:
        return str(self.corpora / name) if self.corpora and (self.corpora / name).exists() else name

    def systems(self, corpus: str) -> list[Path]:
        files = (self.published / corpus).iterdir() if self.published else ()
        return sorted({file.with_suffix("") for file in files})


def brief(rows: list[dict[str, Any]]) -> dict[str, Any]:
    judge = rows[0]["signature"]["judge_test_accuracy"]
    rows = [
        {key: row.get(key) for key in KEPT} | {"system": Path(row["system"]).name} for row in rows
    ]
    return {"judge": judge, "rows": rows}


def smaller(corpus: str, rows: int, out: Path) -> Path:
    """A copy with a seeded sample of the training rows, as many of each style."""
    opened, copy, files = open_corpus(corpus), out / f"{Path(corpus).name}-{rows}", {}
    for row in opened.rows():
        files.setdefault((row.split, row.style), []).append(f"{row.text}\n")
    copy.mkdir(parents=True, exist_ok=True)
    for (split, style), lines in files.items():
        if split == "train":
            lines = random.Random(0).sample(lines, rows // len(opened.styles))
        (copy / f"{split}.{style}").write_text("".join(lines))
    return copy


def run_experiment(name: str, where: Folders, workers: int | None) -> dict[str, Any]:
    experiment, out = EXPERIMENTS[name], where.out
    path = where.corpus(experiment.corpus)
    started = time.monotonic()
    source = smaller(path, experiment.rows, out) if experiment.rows else path
    corpus = open_corpus(source, **experiment.reading)
    models = {}
    for model, changes in experiment.models.items():
        method = model.partition("-")[0]
        values = implied_by(corpus) | VOCABULARY | changes | {"budget": experiment.budget}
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


def rewritten(corpus: str, run: Path, strength: float = 0.5) -> Path:
    """The prefix of a two-style model's rewrites of the test set, kept by the model's id."""
    card = read_card(Location.of(run))[1]
    prefix, load = run / f"{card.id}-{round(100 * strength)}", cache(raytst.load)
    for style in card.styles:
        if not (file := prefix.with_suffix(f".{style}")).exists():
            items = test_items(open_corpus(corpus), card.styles, style, None, [])
            rewrites = rewrite_items(load(run), items, strength)
            file.write_text("".join(f"{rewrite.text}\n" for rewrite in rewrites))
    return prefix


def score(where: Folders, corpus: str, runs: list[str], others: list[Path], **how: Any) -> dict:
    path = where.corpus(corpus)
    systems = [rewritten(path, where.out / run) for run in runs]
    rows = raytst.evaluate(path, [*systems, *others], baselines=True, **how)
    for row, run in zip(rows, runs, strict=False):
        row["system"] = run.replace(f"{corpus}-", "raytst ")
    return brief(rows)


def score_strengths(where: Folders) -> dict[str, Any]:
    yelp, strengths = where.corpus("yelp"), [0, 0.25, 0.5, 0.75, 1]
    rows = raytst.evaluate(yelp, [rewritten(yelp, where.out / "yelp-editor", s) for s in strengths])
    return brief([row | {"system": str(s)} for row, s in zip(rows, strengths, strict=True)])


def score_table_12(where: Folders) -> dict[str, Any]:
    yelp = where.corpus("yelp")
    systems = {m: rewritten(yelp, where.out / f"yelp-{m}") for m in ("samlm", "racoln", "editor")}
    systems |= {path.name: path for path in where.systems("yelp") if path.name == "dirr"}
    metrics = ["overlap", "meteor", "embedding", "naturalness"]
    rows = raytst.evaluate(yelp, list(systems.values()), metrics=metrics)
    numbers = ({k: v for k, v in row.items() if isinstance(v, float)} for row in rows)
    return {"rows": [row | {"system": name} for row, name in zip(numbers, systems, strict=True)]}


def sweep(where: Folders, method: str) -> dict[str, Any]:
    out, (trials, choices) = where.out / f"sweep-{method}", SWEEPS[method]
    trained = raytst.sweep(
        where.corpus("yelp"),
        out,
        methods=[method],
        settings=VOCABULARY | choices | {"dev_rows": 300},
        trials=trials,
        trial_budget=SHORTEST,
        workers=1,
        resume=True,
    )
    scores = brief(json.loads((out / "scores.json").read_text()))
    return {"trials": trained.trials, "dev": trained.dev} | scores


def steps_of(where: Folders, workers: int | None) -> dict[str, Callable[[], dict[str, Any]]]:
    ours = ["yelp-editor", "yelp-samlm", "yelp-racoln"]
    small = ["yelp-editor-2000", "yelp-editor-2000-distilbert"]
    best = [path for path in where.systems("yelp") if path.name in ("racoln", "dirr", "gpt-4")]
    return {name: partial(run_experiment, name, where, workers) for name in EXPERIMENTS} | {
        "outside": lambda: score(where, "yelp", ours, best, **OUTSIDE_MODELS),
        "learning": lambda: score(where, "yelp", small, [], **OUTSIDE_MODELS),
        "published-yelp": lambda: score(where, "yelp", ours, where.systems("yelp")),
        "published-amazon": lambda: score(where, "amazon", [], where.systems("amazon")),
        "published-imdb": lambda: score(where, "imdb", [], where.systems("imdb")),
        "detox": lambda: score(where, "detox", ["detox-editor"], [], source="toxic"),
        "table-12": lambda: score_table_12(where),
        **{f"sweep-{method}": partial(sweep, where, method) for method in SWEEPS},
        "strengths": lambda: score_strengths(where),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all that have no scores")
    parser.add_argument("--corpora", type=Path)
    parser.add_argument("--published", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    parser.add_argument("--scores", type=Path, default=SCORES)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    steps = steps_of(Folders(args.corpora, args.published, args.out), args.workers)
    args.scores.mkdir(parents=True, exist_ok=True)
    for name in args.names or [n for n in steps if not (args.scores / f"{n}.json").exists()]:
        (args.scores / f"{name}.json").write_text(json.dumps(steps[name]()) + "\n")


if __name__ == "__main__":
    main()
