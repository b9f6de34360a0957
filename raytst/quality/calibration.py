"""Fit the judge to a team's reviews: a logistic regression that corrects its log-odds of usable."""

from typing import NamedTuple

import numpy as np

from raytst.quality.profile import Linear, sigmoid

_BIAS_SPREAD = 2.0  # how far, in log-odds, a team's strictness is expected to lie from the judge's
_SPREADS = (0.0, 0.03, 0.1, 0.3)  # the same for each standardised feature: the best is taken


class Reviews(NamedTuple):
    features: np.ndarray  # [rows, width]
    odds: np.ndarray  # [rows]: the judge's own log-odds of usable
    approved: np.ndarray  # [rows]
    folds: np.ndarray  # [rows]: rewrites of one source share a fold

    def rows(self, chosen: np.ndarray) -> "Reviews":
        return Reviews(*(column[chosen] for column in self))


def fitted(reviews: Reviews) -> Linear:
    """With few rows, or a team that differs only in strictness, the bias alone is chosen."""

    def misfit(spread: float) -> float:
        odds = _held_out_odds(reviews, spread)
        return float(np.logaddexp(0, np.where(reviews.approved, -odds, odds)).sum())

    return _fit(reviews, min(_SPREADS, key=misfit) if len({*reviews.folds}) > 1 else 0)


def held_out(reviews: Reviews) -> np.ndarray:
    """Each row's chance, by a fit that did not see its fold."""
    return sigmoid(_held_out_odds(reviews, None))


def _held_out_odds(reviews: Reviews, spread: float | None) -> np.ndarray:
    odds = reviews.odds.copy()
    for fold in np.unique(reviews.folds):
        seen = reviews.rows(reviews.folds != fold)
        correction = fitted(seen) if spread is None else _fit(seen, spread)
        odds[reviews.folds == fold] += correction(reviews.features[reviews.folds == fold])
    return odds


def _fit(reviews: Reviews, spread: float) -> Linear:
    """The likeliest correction under a normal prior around none."""
    from scipy.optimize import minimize

    mean, scale = reviews.features.mean(0), spread / (reviews.features.std(0) + 1e-3)
    columns = np.c_[np.full(len(reviews.odds), _BIAS_SPREAD), (reviews.features - mean) * scale]
    signs = np.where(reviews.approved, 1.0, -1.0)

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (reviews.odds + columns @ steps)
        gradient = steps - (signs * sigmoid(-margins)) @ columns
        return np.logaddexp(0, -margins).sum() + steps @ steps / 2, gradient

    steps = minimize(loss, np.zeros(columns.shape[1]), jac=True, method="L-BFGS-B").x
    weights = steps[1:] * scale
    return Linear(
        float(_BIAS_SPREAD * steps[0] - weights @ mean), weights.tolist() if spread else []
    )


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
