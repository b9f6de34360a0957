"""Fitting the shipped judge to a corpus's own styles."""

import pytest

from raytst import english
from raytst.quality.adaptation import adapted
from raytst.quality.base import Case
from raytst.quality.judge import LearntJudge
from raytst.storage import Location

HOUSE = "Good news, {} We're glad to help!"


@pytest.fixture(scope="module")
def judge(judged):
    return LearntJudge.load(Location.of(judged / "judge"))


def written(to, count):
    own = (p["rewrite"] for p in english.pairs() if p["to"] == to and p["rewrite"] != p["source"])
    return [text for text in own if 30 < len(text) < 60][:count]


def test_a_style_under_another_name_needs_no_probe(judge):
    styles = adapted(judge, {"0": written("negative", 30), "1": written("positive", 30)}).styles
    found = [(styles[name].read_as, styles[name].probe) for name in "01"]
    assert found == [("negative", None), ("positive", None)]


def test_a_house_voice_is_told_from_the_wider_style_that_it_is_read_as(judge):
    *praise, unseen = written("positive", 45)
    examples = {"house": [*map(HOUSE.format, praise[:40])], "plain": written("negative", 36)}
    examples["plain"] += praise[40:]
    profile = adapted(judge, examples)
    assert profile.styles["house"].read_as == "positive"
    cases = [Case(unseen, text, "house") for text in (unseen, HOUSE.format(unseen))]
    copy, rewrite = LearntJudge(judge.network, profile).verdicts(cases)
    assert copy.style < 0.5 < rewrite.style
