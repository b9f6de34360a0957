import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst.text.edits import Edit, Splice, apply_edits, render
from raytst.text.protection import protected
from raytst.text.tokens import Token, tokenize


def edits_for(source, *splices):
    tokens = tokenize(source)
    made = [Splice(start, end, tuple(words.split())) for start, end, words in splices]
    return render(source, tokens, made, protected(source, tokens))


def test_an_edit_is_the_word_alone():
    assert edits_for("The soup was AWFUL, Zoë!", (3, 4, "great")) == [Edit(13, 18, "GREAT")]


def test_long_runs_of_spaces_stay_out_of_the_edit():
    gap = " " * 3_000_000  # trimming it a character at a time would take hours
    tokens = [Token("an", 0, 2), Token("awful", 2 + len(gap), 7 + len(gap))]
    tokens.append(Token("day", tokens[1].end + len(gap), tokens[1].end + len(gap) + 3))
    edits = render(f"an{gap}awful{gap}day", tokens, [Splice(1, 2, ("ideal",))])
    assert edits == [Edit(tokens[1].start, tokens[1].end, "ideal")]


@pytest.mark.parametrize(
    ("source", "splice", "expected"),
    [
        ("Awful  food,\tsadly", (0, 1, "great"), "Great  food,\tsadly"),
        ('It was "awful"!', (3, 4, "great"), 'It was "great"!'),
        ("It was not good.", (2, 3, ""), "It was good."),
        ("Not good.", (0, 1, ""), "Good."),
        ("Good food.", (0, 0, "not"), "Not good food."),
        ("It was good.", (2, 2, "not"), "It was not good."),
        ("It was good.", (2, 2, "n't"), "It wasn't good."),
        ("it was good .", (2, 2, "n't"), "it was n't good ."),
        ("it was good .", (3, 3, ", sadly"), "it was good , sadly ."),
        ("It was good.", (3, 3, ", sadly"), "It was good, sadly."),
        ("I can't return.", (2, 3, "always"), "I can always return."),
        ("I won't return.", (2, 3, ""), "I will return."),
        ("I will surely return.", (2, 3, "n't"), "I won't return."),
        ("i wo n't return .", (2, 3, "surely"), "i will surely return ."),
        ("We really liked it", (1, 2, "n't"), "We not liked it"),
        ("I don't care", (1, 2, "really"), "I really not care"),
        ("It's bad", (1, 2, "was"), "It was bad"),
        ("So we left", (1, 2, "i"), "So I left"),
        ("So I left", (1, 2, "we"), "So we left"),
        ("bad,cold food", (2, 3, "hot"), "bad,hot food"),
        ("bad, cold food", (1, 2, "and"), "bad and cold food"),
        ("很难吃，太慢", (1, 2, "好"), "很好吃，太慢"),
        ("AWFUL😡", (0, 1, "great"), "GREAT😡"),
        ("😡awful", (1, 2, "great"), "😡great"),
    ],
)
def test_case_and_spacing(source, splice, expected):
    assert apply_edits(source, edits_for(source, splice)) == expected


@given(st.text(), st.randoms())
def test_edits_are_ordered_and_spare_protected_tokens(source, random):
    tokens = tokenize(source)
    locked = protected(source, tokens)
    choices = [(), ("good",), ("n't",), (",", "can"), ("好",)]
    splices = [
        Splice(index, index + 1, random.choice(choices))
        for index, token in enumerate(tokens)
        if token not in locked and random.random() < 0.5
    ]
    edits = render(source, tokens, splices, locked)
    assert all(0 <= edit.start <= edit.end <= len(source) for edit in edits)
    assert all(a.end <= b.start for a, b in itertools.pairwise(edits))
    assert not any(e.start < t.end and t.start < e.end for e in edits for t in locked)
