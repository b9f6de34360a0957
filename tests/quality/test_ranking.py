"""What the Rewriter does with estimates. These come from a rule, so that the answers are known."""

import pytest

import raytst
from raytst.quality.estimate import Estimate, text_quality
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine
from tests import toys

BAD = "The waiter was rude."


class Rule:
    def __init__(self, language):
        self.language, self.seen = language, []

    def estimate(self, cases):
        self.seen += cases
        return [
            Estimate(0.9, 1.0, self.language(case.rewrite), case.source != case.rewrite)
            for case in cases
        ]


def judged_by(rule, folder):
    engine = Engine.load(folder)
    vars(engine)["judge"] = rule
    return Rewriter(engine)


@pytest.mark.parametrize("method", toys.WORD_METHODS)
def test_another_candidate_replaces_a_poor_one(models, method):
    (plain,) = raytst.load(models(method)).transfer(BAD, "positive")
    rule = Rule(lambda text: 0.1 if text == plain.text else 0.9)
    rewriter = judged_by(rule, models(method))
    assert (rewriter.transfer(BAD, "positive"), plain.quality, rule.seen) == ([plain], None, [])

    (ranked,) = rewriter.transfer(BAD, "positive", min_quality=0.7, keep="waiter")
    assert ranked.status == "rewritten"
    assert ranked.text not in (BAD, plain.text)
    assert ranked.quality == raytst.Quality(0.81, 0.9, 1.0, 0.9)
    assert all("waiter" in case.rewrite for case in rule.seen)


def test_a_good_first_candidate_is_the_only_one_judged(models):
    rule = Rule(lambda text: 1.0)
    (rewrite,) = judged_by(rule, models("editor")).transfer(BAD, "positive", quality=True)
    assert [case.rewrite for case in rule.seen] == [rewrite.text]


def test_what_falls_short_is_withheld_only_when_asked(models):
    rewriter = judged_by(Rule(lambda text: 0.5), models("samlm"))
    (attempt,) = rewriter.transfer(BAD, "positive", quality=True)
    assert attempt.status == "rewritten"
    assert rewriter.transfer(BAD, "positive", min_quality=0.45) == [attempt]

    withheld, empty = rewriter.transfer([BAD, ""], "positive", min_quality=0.46)
    assert (withheld.status, withheld.text, withheld.edits) == ("withheld", BAD, [])
    assert (withheld.alternatives, withheld.quality) == ([attempt], attempt.quality)
    assert withheld.score < 0.5 < attempt.score
    assert (empty.status, empty.quality) == ("unchanged", None)


def test_alternatives_come_in_the_order_of_their_quality(models):
    rewriter = judged_by(Rule(lambda text: len(text) / 100), models("editor"))
    (best,) = rewriter.transfer(BAD, "positive", quality=True, n_best=4)
    usable = [rewrite.quality.usable for rewrite in (best, *best.alternatives)]
    assert (len(usable), usable) == (4, sorted(usable, reverse=True))
    assert usable[0] > usable[-1]


@pytest.mark.parametrize("bar", [-0.1, 70, float("nan")])
def test_a_bar_that_is_no_probability_is_refused(models, bar):
    with pytest.raises(raytst.UserError, match="min_quality must be from 0 to 1"):
        raytst.load(models("samlm")).transfer(BAD, "positive", min_quality=bar)


def test_every_sentence_must_pass_but_a_plain_fact_need_have_no_style():
    edited = Estimate(0.9, 0.8, 0.5, changed=True)
    fact, missed = Estimate(0.2, 1, 1, False, harmless=1), Estimate(0, 1, 1, False, harmless=0.1)
    assert text_quality([fact, edited]) == raytst.Quality(0.36, 0.9, 0.8, 0.5)
    assert text_quality([edited, missed]).style == 0.09
    assert text_quality([edited, edited]).usable == 0.1296
    assert text_quality([fact]).usable == 0.2
    assert text_quality([edited, None]) is None
