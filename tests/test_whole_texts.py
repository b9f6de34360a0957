"""Messages, run-on sentences and code, through a generator and a judge that follow rules."""

import pytest

from raytst.methods.base import Candidate
from raytst.quality.base import Case
from raytst.quality.texts import assess
from raytst.rewriter.escalation import hidden
from raytst.rewriter.records import Request
from raytst.text.edits import apply_edits
from tests import softener


def rewrite(text, write=None):
    engine = softener.engine()
    if write:
        engine.model.generate = lambda segments: [[Candidate(write(s.text))] for s in segments]
    return engine.rewrite([Request(text, "civil")])[0]


def as_a_sentence(text):
    text = text.replace("damn ", "").replace("i ", "I ").rstrip(".,")
    return f"{text[0].upper()}{text[1:]}."


@pytest.mark.parametrize("joint", [" and ", "\nbut ", ", "])
def test_the_pieces_of_a_long_sentence_join_up_again(joint):
    starts = ["we", "the guy", "i", "Maria", "they"] * 4
    text = joint.join(f"{who} went to the damn store for the order once more" for who in starts)
    result = rewrite(f"{text}. the damn end", as_a_sentence)
    assert result.text == f"{as_a_sentence(text)} The end."
    assert apply_edits(result.source, result.edits) == result.text
    assert result.status == "rewritten"


def test_list_items_and_a_body_after_its_greeting_are_whole_sentences():
    result = rewrite("Hi Al,\nthe damn bus\n- a damn tap\n- a damn pen", as_a_sentence)
    assert result.text == "Hi Al,\nThe bus.\n- A tap.\n- A pen."


def test_an_uncivil_signature_is_replaced_only_by_a_rewrite_that_passes():
    text = "It rains.\nRegards,\nMr stupid"
    kept = rewrite(text, lambda _: "bananas")
    assert (kept.text, kept.status) == (text, "failed")
    assert rewrite(text, lambda _: "me").text == "It rains.\nRegards,\nme"


@pytest.mark.parametrize(
    "prose", ["The damn staff were rude too.", "the damn bus\n    was late.", "My damn tap is dry"]
)
def test_an_indented_paragraph_is_rewritten(prose):
    text = f"It rains.\n\n    {prose}"
    assert rewrite(text).text == text.replace("damn ", "")


@pytest.mark.parametrize(
    "code",
    [
        "pip install damn thing",
        "# The damn loop is slow.",
        "Set damn x = 1.",
        "SELECT damn name FROM users",
        "Print the damn thing\n    print(thing)",
    ],
)
def test_indented_code_stays(code):
    assert rewrite(f"It rains.\n\n    {code}").edits == []


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Call Maria Gonzalez Today", "Call X1"),
        ("Give it to JOHN SMITH or else", "Give it to X1 or else"),
        ("JOHN knows I DON'T care", "X1 knows I DON'T care"),
        ("GIVE IT BACK AT https://a.io/x", "GIVE IT BACK AT X1"),
    ],
)
def test_a_teacher_is_sent_no_name_in_a_headline_or_in_capitals(text, sent):
    (sentence,) = softener.engine().sentences(Request(text, "civil"))
    assert hidden(sentence).shown == sent


def quality(source, rewritten):
    return assess(softener.Rule(), [Case(source, rewritten, "civil")])[0]


def test_assess_leaves_out_the_frame_that_a_rewrite_kept():
    text = "Hi Al,\n\n> a stupid plan\n\nThe damn bus is late.\n\nRegards,\nSam"
    result = rewrite(text)
    assert quality(text, result.text) == result.quality
    assert result.quality.usable == 0.8
    assert quality(text, result.text.replace("Sam", "bananas")).meaning == 0.05
    assert quality("Regards,\nSam", "Regards,\nSam").usable == 1


@pytest.mark.parametrize("block", ["```\nx={}\n```", "    x={}"])
def test_assess_fails_changed_code(block):
    source = f"Run the damn thing.\n\n{block.format(1)}"
    same, changed = (quality(source, f"Run the thing.\n\n{block.format(n)}") for n in (1, 2))
    assert (same.meaning, changed.meaning, changed.usable) == (0.8, 0, 0)
