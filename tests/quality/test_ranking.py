"""What the Rewriter does with estimates. These come from a rule, so that the answers are known."""

import pytest

import raytst
from raytst.methods.base import Candidate
from raytst.model_folder import load_model
from raytst.quality.base import Verdict, text_quality
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine
from raytst.rewriter.undoing import cautious
from raytst.storage import Location
from raytst.text.edits import apply_edits, edits_between
from tests import softener, toy_pairs, toys
from tests.quality.rule import Rule

BAD = "The waiter was rude."


def judged_by(rule, folder):
    model = load_model(Location.of(folder), "cpu")[0]
    model.defer_to_judge()
    return Rewriter(Engine(model, rule))


def test_a_generator_is_ranked_and_given_its_status_unasked(generator):
    source, likeliest = toy_pairs.pair("soup", "awful")
    (ranked,) = judged_by(Rule(lambda text: 0.1 if text == likeliest else 0.8), generator).transfer(
        source
    )
    assert ranked.text not in (source, likeliest)
    assert (ranked.status, ranked.quality.usable, ranked.score) == ("rewritten", 0.72, 0.9)
    (failed,) = judged_by(Rule(lambda text: 0.3), generator).transfer(source)
    assert (failed.text, failed.status) == (likeliest, "failed")
    assert failed.failures == [raytst.Failure(source, "language")]


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("The bus to the bananas is delayed.", "The bus to the old town is delayed."),
        ("The bus to the centre is delayed.", "The bus to the centre is delayed."),
        ("The damn bus to the bananas is delayed.", "The damn bus to the bananas is delayed."),
    ],
)
def test_the_one_change_that_spoils_a_rewrite_is_undone(monkeypatch, written, kept):
    """The first loses the meaning, the second passes, and the third lacks the style too."""
    monkeypatch.setattr(softener.Softener, "generate", lambda *_: [[Candidate(written)]])
    (rewrite,) = Rewriter(softener.engine()).transfer("The damn bus to the old town is late.")
    assert (rewrite.text, rewrite.status == "failed") == (kept, "damn" in kept)
    assert apply_edits(rewrite.source, rewrite.edits) == rewrite.text


def test_a_word_that_was_moved_is_not_put_back():
    source = "At last the bicycle was recovered by police, and it is undamaged."
    edits = edits_between(source, "At last police found the bicycle, and it is fine.")
    assert [apply_edits(source, kept) for kept in cautious(source, edits)] == [
        "At last police found the bicycle, and it is undamaged."
    ]


@pytest.mark.parametrize(
    ("stays", "language", "status"),
    [(1, 1, "unchanged"), (0.95, 0.1, "unchanged"), (0.6, 0.1, "failed"), (0.95, 1, "rewritten")],
)
def test_a_source_that_may_stay_gives_way_only_to_a_rewrite_that_passes(
    generator, stays, language, status
):
    rewriter = judged_by(Rule(lambda text: language, stays), generator)
    assert rewriter.transfer("The soup was awful.")[0].status == status


def test_strength_chooses_among_the_candidates_that_pass(generator):
    rewriter, sources = (
        judged_by(Rule(lambda text: 1), generator),
        [a for a, _ in toy_pairs.PAIRS[:20]],
    )

    def changed(strength):
        rewrites = rewriter.transfer(sources, strength=strength)
        return sum(len(edit.replacement) for rewrite in rewrites for edit in rewrite.edits)

    assert changed(0) < changed(1)


@pytest.mark.parametrize("method", toys.WORD_METHODS)
def test_another_candidate_replaces_a_poor_one(models, method):
    (plain,) = raytst.load(models(method)).transfer(BAD, "positive")
    rule = Rule(lambda text: 0.1 if text == plain.text else 0.9)
    rewriter = judged_by(rule, models(method))
    (unranked,) = rewriter.transfer(BAD, "positive")
    assert (unranked.text, unranked.status, plain.status) == (plain.text, "failed", "rewritten")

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
    rewriter = judged_by(Rule(lambda text: 0.5 + len(text) / 200), models("editor"))
    (best,) = rewriter.transfer(BAD, "positive", quality=True, n_best=4)
    usable = [rewrite.quality.usable for rewrite in (best, *best.alternatives)]
    assert (len(usable), usable) == (4, sorted(usable, reverse=True))
    assert usable[0] > usable[-1]


@pytest.mark.parametrize("bar", [-0.1, 70, float("nan")])
def test_a_bar_that_is_no_probability_is_refused(models, bar):
    with pytest.raises(raytst.UserError, match="min_quality must be from 0 to 1"):
        raytst.load(models("samlm")).transfer(BAD, "positive", min_quality=bar)


def test_a_text_is_as_good_as_its_weakest_sentence_and_a_plain_fact_is_harmless():
    edited = Verdict(0.36, 0.9, 0.8, 0.5, passes=False)
    fact, missed = Verdict(0.2, 0.2, 1, 1, True, stays=1), Verdict(0, 0, 1, 1, False, stays=0.1)
    assert text_quality([fact, edited]) == raytst.Quality(0.36, 0.9, 0.8, 0.5)
    assert text_quality([edited, missed]).style == 0.1
    assert text_quality([edited] * 3) == text_quality([edited])
    assert text_quality([fact]).usable == 0.2
    assert text_quality([edited, None]) is None
