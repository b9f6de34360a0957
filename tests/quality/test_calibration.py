import numpy as np
import pytest
from scipy.special import expit

from raytst.quality.calibration import BIAS, Calibration, agreement, held_out
from raytst.quality.estimate import QUESTIONS
from raytst.quality.lexicon import Lexicon
from raytst.quality.reading import plain_words
from raytst.quality.spoiling import UNKNOWN, Spoiler
from tests import toys

TRUE = Calibration({q: {BIAS: 1.0 + n, q: 2.0 - n / 2} for n, q in enumerate(QUESTIONS)})
BLANK = Calibration({question: {BIAS: 0.0, question: 0.0} for question in QUESTIONS})


def drawn(rows):
    random = np.random.default_rng(0)
    features = {question: random.normal(-0.5, 1.5, rows) for question in QUESTIONS}
    chances = TRUE.chances(features)
    return features, {q: 1.0 * (random.random(rows) < chances[q]) for q in QUESTIONS}


def test_a_fit_finds_the_weights_that_made_the_answers():
    features, labels = drawn(5000)
    labels["style"][::2] = np.nan
    fitted = Calibration.load(BLANK.refitted(features, labels, spread=2).save())
    for question in QUESTIONS:
        assert fitted.weights[question] == pytest.approx(TRUE.weights[question], abs=0.25)


def test_a_hundred_verdicts_teach_a_teams_strictness():
    features, _ = drawn(100)
    before = TRUE.chances(features)["usable"]
    labels = {"usable": 1.0 * (np.random.default_rng(1).random(100) < expit(8 * before - 7))}
    after = held_out(TRUE, features, labels, np.arange(100) % 5, spread=0.25)["usable"]
    old, new = (agreement(chances, labels["usable"]) for chances in (before, after))
    assert old["estimated_share"] - old["rated_share"] > 15
    assert abs(new["estimated_share"] - new["rated_share"]) < 5
    assert new["brier"] < old["brier"]


def test_a_held_out_answer_has_no_say_in_its_own_chance():
    features, labels = drawn(60)
    folds = np.arange(60) % 3
    flipped = {q: np.where(folds == 0, 1 - answers, answers) for q, answers in labels.items()}
    ours, theirs = (held_out(BLANK, features, y, folds, 1)["usable"] for y in (labels, flipped))
    assert np.array_equal(ours == theirs, folds == 0)


def test_case_spacing_and_the_last_stop_are_not_read():
    assert plain_words("We DIDN’T pay $3,  it's cold") == plain_words(
        "we did n't pay $ _num_ , it 's cold ."
    )


def test_spoilt_sentences_carry_true_labels():
    sentences = [[plain_words(r.text) for r in toys.TRAIN if r.style == s] for s in toys.STYLES]
    spoiler, kinds = Spoiler(sentences, Lexicon.of(sentences)), set()
    for words, faults, styles in (spoiler.example() for _ in range(500)):
        assert len(words) == len(faults)
        if set(faults) == {0}:
            assert words in sentences[styles.index(1)]
        kinds.add((max(faults), sum(styles) if UNKNOWN not in styles else UNKNOWN))
    assert kinds == {(0, 1), (UNKNOWN, 1), (UNKNOWN, 2), (1, 1), (1, 2), (1, UNKNOWN)}
