import numpy as np

from raytst.quality.calibration import Reviews, agreement, fitted, held_out
from raytst.quality.profile import sigmoid


def reviews(rows, taste):
    """`taste` gives the team's log-odds, from the judge's and the features."""
    random = np.random.default_rng(0)
    features, odds = random.normal(size=(rows, 20)), random.normal(1, 1.5, rows)
    approved = random.random(rows) < sigmoid(taste(odds, features))
    return Reviews(features, odds, approved, np.arange(rows) % 5)


def before_and_after(given):
    return [agreement(c, given.approved) for c in (sigmoid(given.odds), held_out(given))]


def test_a_hundred_reviews_teach_a_teams_strictness():
    old, new = before_and_after(reviews(100, lambda odds, _: odds - 2))
    assert old["estimated_share"] - old["rated_share"] > 15
    assert abs(new["estimated_share"] - new["rated_share"]) < 5
    assert new["brier"] < old["brier"]


def test_they_also_teach_what_a_team_dislikes():
    given = reviews(150, lambda odds, features: odds - 4 * features[:, 7])
    old, new = before_and_after(given)
    assert new["auc"] > old["auc"] + 0.15
    assert np.argmin(fitted(given).weights) == 7


def test_a_held_out_answer_has_no_say_in_its_own_chance():
    ours = reviews(60, lambda odds, _: odds)
    theirs = ours._replace(approved=ours.approved ^ (ours.folds == 0))
    assert np.array_equal(held_out(ours) == held_out(theirs), ours.folds == 0)
