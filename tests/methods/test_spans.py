"""What a generator writes, on its way back to edits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst.methods.generative.ranking import drafts
from raytst.methods.generative.spans import guarded
from raytst.text.edits import apply_edits


def result(source, written):
    found = list(drafts(guarded(source, str.isascii), [(written, 0.0)]))
    return found[0].text if found else None


@pytest.mark.parametrize(
    ("source", "shown", "written", "expected"),
    [
        ("see  https://a.io/x, fool", "see X1, fool", "See X1, pal", "See  https://a.io/x, pal"),
        ("a <b>dumb</b> idea", "a X1 dumb X2 idea", "a X1 poor X2 idea", "a <b>poor</b> idea"),
        ("a [dumb](a.md) idea", "a X1 dumb X2 idea", "a X1 poor x2 idea", "a [poor](a.md) idea"),
        ("so **dumb** 😡", "so X1 dumb X2", "so X1 poor X2", "so **poor** 😡"),
        ("dumb\nidea of Anna", "dumb idea of Anna", "poor idea of anna", "poor\nidea of Anna"),
        ("X1 is dumb @bob", "X1 is dumb X2", "X1 is poor X2.", "X1 is poor @bob."),
        ("a dumb café idea", "a dumb X1 idea", "a poor X1 idea", "a poor café idea"),
        ("it is sh*t, pal", "it is sh*t, pal", "it is bad, pal", "it is bad, pal"),
        ("It is 5. It is late.", "It is 5. It is late.", "It is 5 and late.", "It is 5 and late."),
        ("fool @bob is here", "fool X1 is here", "X1 is here", "@bob is here"),
    ],
)
def test_spans_come_back_as_they_were(source, shown, written, expected):
    assert guarded(source, str.isascii).shown == shown
    assert result(source, written) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("I paid $12.5 for this soup in Rome", "I paid $12.50 for this soup in Rome"),
        ("I paid $112.50 for this soup in Rome", "I paid $12.50 for this soup in Rome"),
        ("I paid $12.50 for this soup", "I paid $12.50 for this soup in Rome"),
        ("I paid $12.50 for this soup in Romania", "I paid $12.50 for this soup in Rome"),
        ("I paid $12.50 for 2 soups in Rome", "I paid $12.50 for this damn soup in Rome"),
        ("In Rome I paid $12.50 for this soup", None),
    ],
)
def test_a_lost_altered_or_invented_span_is_put_right_or_costs_the_candidate(written, expected):
    assert result("I paid $12.50 for this damn soup in Rome", written) == expected


def test_a_rewrite_that_has_lost_most_of_its_text_is_refused():
    assert result("we sat by the door and then we left", "we sat") is None
    assert result("one", "") is None


SPANS = ["$12.50", "https://a.io/x?y=1", "@zoe", "😡", "`a b`", "{name}", "</s>", "7", "X1"]
WORDS = st.lists(st.sampled_from([*SPANS, "so", "bad", ",", "X2", "\n", "12"]), max_size=8)


@given(WORDS, st.data())
def test_whatever_is_written_no_span_is_changed_lost_or_added(words, data):
    source = guarded(" ".join(["it", *words, "is"]), str.isascii)
    own = source.shown.split()
    written = data.draw(st.lists(st.sampled_from([*own, *SPANS, "good"]), max_size=3))
    at, cut = data.draw(st.integers(0, len(own))), data.draw(st.integers(0, 2))
    texts = [" ".join([*own[:at], *written, *own[at + cut :]]), source.shown]
    found = list(drafts(source, [(text, 0.0) for text in texts]))
    assert source.text in [draft.text for draft in found]
    for draft in found:
        assert apply_edits(source.text, draft.edits) == draft.text
        assert all(draft.text.count(span) == source.text.count(span) for span in SPANS)
        assert not any(
            e.start < s.end and s.start < e.end for e in draft.edits for s in source.spans
        )
