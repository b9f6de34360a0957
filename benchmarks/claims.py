"""Each claim of each paper beside our figure, with a verdict that follows from the scores."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raytst.storage import Location

_CLOSE = 3.0  # points of the geometric mean of accuracy and self-BLEU
_FAR = 10.0  # points of either
_GRADIENTS = ("vanilla_gradients", "gradients_x_input", "integrated_gradients")
Finding = tuple[str, str]  # our figure, and the verdict


@dataclass(frozen=True)
class Scores:
    folder: Location

    def seeds(self, experiment: str) -> list[dict[str, Any]]:
        files = (self.folder / f"{experiment}-{seed}.json" for seed in range(3))
        if not (found := [file.read_json() for file in files if file.exists()]):
            raise FileNotFoundError(experiment)
        return found

    def figures(self, experiment: str, name: str, key: str) -> list[float]:
        return [run[name][key] for run in self.seeds(experiment)]

    def of(self, experiment: str, model: str, key: str) -> np.ndarray:
        runs = [run["models"] for run in self.seeds(experiment)]
        return np.array([models[model][key] for models in runs if model in models])


def spread(values: Sequence[float] | np.ndarray, digits: int = 1) -> str:
    """The mean, and the standard deviation over seeds."""
    mean = f"{np.mean(values):z.{digits}f}"
    return (
        f"{mean} ± {statistics.stdev(map(float, values)):.{digits}f}" if len(values) > 1 else mean
    )


def gap(differences: np.ndarray, paper: float) -> Finding:
    """It must have the paper's sign in every seed, and half its size."""
    if not (differences > 0).all():
        return spread(differences), "Not reproduced"
    return spread(differences), "Reproduced" if differences.mean() >= paper / 2 else "Weaker"


def level(experiment: str, model: str, paper: tuple[float, float]) -> Callable[[Scores], Finding]:
    """RACoLN's paper takes the mean BLEU of sentences, and SA-MLM's that of the corpus."""

    def finding(scores: Scores) -> Finding:
        bleu = "sentence_self_bleu" if model == "racoln" else "self_bleu"
        ours = [scores.of(experiment, model, key) for key in ("accuracy", bleu)]
        short = math.sqrt(math.prod(paper)) - np.sqrt(ours[0] * ours[1]).mean()
        verdict = "Reproduced" if short <= _CLOSE else "Not reproduced"
        if short <= _CLOSE and max(paper - np.mean(ours, 1)) > _FAR:
            verdict = "Another trade-off"
        return ", ".join(map(spread, ours)), verdict

    return finding


def ablation(model: str, paper: float) -> Callable[[Scores], Finding]:
    def finding(scores: Scores) -> Finding:
        whole, part = (scores.of("racoln-yelp", m, "sentence_self_bleu") for m in ("racoln", model))
        return gap(whole - part, paper)

    return finding


def variant(model: str, paper: float) -> Callable[[Scores], Finding]:
    def finding(scores: Scores) -> Finding:
        ours, theirs = (scores.of("variants", name, "accuracy") for name in ("samlm", model))
        return gap(ours - theirs, paper)

    return finding


def lead(others: Sequence[str], paper: float) -> Callable[[Scores], Finding]:
    """How much less style explainable attention leaves than the best of `others`."""

    def finding(scores: Scores) -> Finding:
        ours, *theirs = (
            scores.figures("attributions", name, "as_unknown")
            for name in ("explainable_attention", *others)
        )
        return gap(np.min(theirs, 0) - ours, paper)

    return finding


def conicity(scores: Scores) -> Finding:
    runs = [run["explainable_attention"] for run in scores.seeds("attributions")]
    cones, accuracies = ([run[key] for run in runs] for key in ("conicity", "accuracy"))
    holds = np.mean(np.abs(cones)) < 0.1 and np.mean(accuracies) > 96 - _CLOSE
    return f"{spread(cones, 2)}, {spread(accuracies)}", "Reproduced" if holds else "Not reproduced"


def trend(scores: Scores) -> Finding:
    rows = scores.seeds("masking")[0]["rows"]
    first, *_, last = (row for row in rows if row["attribution"] == "explainable_attention")
    rises = [last[key] - first[key] for key in ("accuracy", "self_bleu")]
    verdict = "Reproduced" if min(rises) > 0 else "Not reproduced"
    return f"by {rises[0]:.1f} and {rises[1]:.1f}", verdict


CLAIMS: list[tuple[str, str, Callable[[Scores], Finding]]] = [
    (
        "SA-MLM, Table 2: explainable attention hides more style than vanilla",
        "2.5",
        lead(["vanilla_attention"], 2.5),
    ),
    ("The same, against the best gradient method", "2.9", lead(_GRADIENTS, 2.9)),
    ("Figure 3: accuracy and self-BLEU of masked text rise with λ_ε", "both rise", trend),
    ("Table 13: the marker's conicity and accuracy", "0.06, 96", conicity),
    ("Table 3: Yelp", "91.2, 53.4", level("samlm-yelp", "samlm", (91.2, 53.4))),
    ("Accuracy above the Generational variant", "27.8", variant("samlm-generational", 27.8)),
    ("Accuracy above the Ensemble variant", "34.7", variant("samlm-ensemble", 34.7)),
    ("Table 4: Amazon", "63.9, 69.8", level("amazon", "samlm", (63.9, 69.8))),
    ("Table 5: IMDb", "87.9, 60.9", level("imdb", "samlm", (87.9, 60.9))),
    ("Table 6: SNLI", "76.3, 86.3", level("snli", "samlm", (76.3, 86.3))),
    ("RACoLN, Table 1: Yelp", "91.3, 59.4", level("racoln-yelp", "racoln", (91.3, 59.4))),
    ("Table 2: IMDb", "83.1, 70.9", level("imdb", "racoln", (83.1, 70.9))),
    (
        "Table 5: self-BLEU lost without reverse attention",
        "12.2",
        ablation("racoln-reverse-attention", 12.2),
    ),
    ("Without the stylizer", "6.4", ablation("racoln-stylizer", 6.4)),
    ("Without the content loss", "4.6", ablation("racoln-content-loss", 4.6)),
]


def table_of_claims(folder: Location) -> str:
    lines = ["| Claim | Paper | Ours | Verdict |", "|---|---|---|---|"]
    for claim, paper, finding in CLAIMS:
        try:
            ours, verdict = finding(Scores(folder))
        except FileNotFoundError:
            ours, verdict = "", "Not run"
        lines.append(f"| {claim} | {paper} | {ours} | {verdict} |")
    return "\n".join(lines) + "\n"
