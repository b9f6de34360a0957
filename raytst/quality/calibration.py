"""From features to chances: a logistic regression for each question. Usable is their product.

Every process that trains or rewrites imports this, so what only a fit needs is imported late.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Self

import numpy as np
from scipy.special import expit

from raytst.quality.estimate import QUESTIONS

Features = Mapping[str, np.ndarray]  # by name: [rewrites]
Labels = Mapping[str, np.ndarray]  # by question, or "usable": 1, 0, or NaN where it was not rated

BIAS = "bias"
_BIAS_SPREAD = 1.5  # how far, in log-odds, a team's strictness is expected to lie from the prior's


@dataclass(frozen=True)
class Calibration:
    weights: dict[str, dict[str, float]]  # by question, and then by feature

    @classmethod
    def shipped(cls) -> Self:
        """Fitted by benchmarks/quality.py."""
        return cls.load(resources.files(__package__).joinpath("calibration.json").read_bytes())

    @classmethod
    def load(cls, data: bytes) -> Self:
        return cls(json.loads(data))

    def save(self) -> bytes:
        return json.dumps(self.weights, indent=1).encode() + b"\n"

    def chances(self, features: Features) -> dict[str, np.ndarray]:
        chances = {
            question: expit(self._columns(question, features) @ [*weights.values()])
            for question, weights in self.weights.items()
        }
        return chances | {"usable": np.prod([*chances.values()], axis=0)}

    def _columns(self, question: str, features: Features) -> np.ndarray:
        ones = np.ones(len(next(iter(features.values()))))
        return np.stack([ones if n == BIAS else features[n] for n in self.weights[question]], 1)

    def refitted(self, features: Features, labels: Labels, spread: float) -> "Calibration":
        """The likeliest weights, under a normal prior round these.

        `spread` is the prior's width, in log-odds for one standard deviation of a feature.
        """
        from scipy.optimize import minimize

        columns = [self._columns(question, features) for question in QUESTIONS]
        centred = [(x - x.mean(0)) / x.std(0).clip(min=0.05) for x in columns]
        starts = np.cumsum([x.shape[1] for x in columns])[:-1]
        for question, x in zip(QUESTIONS, centred, strict=True):
            x *= spread
            x[:, [*self.weights[question]].index(BIAS)] = max(spread, _BIAS_SPREAD)
        before = [x @ [*self.weights[q].values()] for q, x in zip(QUESTIONS, columns, strict=True)]

        def moves(steps: np.ndarray) -> list[np.ndarray]:
            return [x @ own for x, own in zip(centred, np.split(steps, starts), strict=True)]

        def loss(steps: np.ndarray) -> float:
            chances = dict(zip(QUESTIONS, expit(np.add(before, moves(steps))), strict=True))
            chances["usable"] = np.prod([*chances.values()], axis=0)
            given = (np.where(labels[n] == 1, chances[n], 1 - chances[n]) for n in labels)
            rated = (~np.isnan(answers) for answers in labels.values())
            misfit = sum(-np.log(p[r] + 1e-9).sum() for p, r in zip(given, rated, strict=True))
            return float(misfit + steps @ steps / 2)

        found = minimize(loss, np.zeros(sum(x.shape[1] for x in columns)), method="L-BFGS-B").x
        weights = {}
        for question, x, move in zip(QUESTIONS, columns, moves(found), strict=True):
            changes = np.linalg.lstsq(x, move)[0]  # the same move, in the features' own units
            pairs = zip(self.weights[question].items(), changes, strict=True)
            weights[question] = {name: round(old + float(c), 4) for (name, old), c in pairs}
        return Calibration(weights)


def held_out(
    prior: Calibration, features: Features, labels: Labels, folds: np.ndarray, spread: float
) -> dict[str, np.ndarray]:
    """Each rewrite's chances, by a refit that did not see its fold."""
    chances = {name: np.empty(len(folds)) for name in (*QUESTIONS, "usable")}
    for fold in np.unique(folds):
        seen = folds != fold
        fitted = prior.refitted(_rows(features, seen), _rows(labels, seen), spread)
        for name, values in fitted.chances(_rows(features, ~seen)).items():
            chances[name][~seen] = values
    return chances


def _rows(columns: Mapping[str, np.ndarray], chosen: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[chosen] for name, values in columns.items()}


def agreement(chances: np.ndarray, answers: np.ndarray) -> dict[str, float]:
    """Shares are per cent. `agreed` takes a chance of a half or more for a yes."""
    from sklearn.metrics import roc_auc_score

    return {
        "agreed": round(100 * float(np.mean((chances >= 0.5) == answers)), 1),
        "auc": round(float(roc_auc_score(answers, chances)), 3),
        "brier": round(float(np.mean((chances - answers) ** 2)), 3),
        "estimated_share": round(100 * float(chances.mean()), 1),
        "rated_share": round(100 * float(answers.mean()), 1),
    }
