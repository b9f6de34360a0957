import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst.text.protection import protected
from raytst.text.sentences import pieces
from raytst.text.tokens import tokenize, words
from raytst.text.vocabulary import SPECIALS, UNKNOWN, Vocabulary


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I DIDN’T wait 45 minutes!", "i did n't wait _num_ minutes !"),
        ("i did n't wait _num_ minutes !", "i did n't wait _num_ minutes !"),
        ("It's O'Brien's, I can't....", "it 's o'brien 's , i can n't ..."),
        ("$1,299.50 at 10:30", "$ _num_ at _num_"),
        ("See https://a.io/x?y=1, or a.b@c.org.", "see _link_ , or _link_ ."),
        ("@zoe #A-1234 <mask>", "_handle_ _handle_ _tag_"),
        ("很快，好吃ok", "很 快 ， 好 吃 ok"),
        ("bad👨‍👩‍👧👍🏽", "bad 👨‍👩‍👧 👍🏽"),
        ("cafe\u0301 बहुत", "café बहुत"),
    ],
)
def test_words(text, expected):
    assert words(text) == expected.split()


@given(st.text())
def test_tokens_cover_all_but_whitespace_in_order(text):
    tokens = tokenize(text)
    assert all(a.end <= b.start for a, b in itertools.pairwise(tokens))
    assert "".join("".join(text[t.start : t.end] for t in tokens).split()) == "".join(text.split())


@given(st.text("ab .!,\n"), st.booleans())
def test_pieces_lose_no_token_and_keep_to_the_limit(text, by_sentence):
    tokens = tokenize(text)
    parts = pieces(text, tokens, 4, by_sentence)
    assert [token for part in parts for token in part] == tokens
    assert all(0 < len(part) <= 4 for part in parts)


def test_sentences():
    text = 'Dr. Lee paid 3.50. "Awful!" Really?! 好。坏\nend'
    parts = pieces(text, tokenize(text), 64, True)
    assert [text[part[0].start : part[-1].end] for part in parts] == [
        "Dr. Lee paid 3.50.",
        '"Awful!"',
        "Really?!",
        "好。",
        "坏",
        "end",
    ]


@pytest.mark.parametrize(
    ("text", "keep", "expected"),
    [
        ("Bad day at Café Müller, AWFUL 😡 $5", [], ["Café", "Müller", "😡", "$", "5"]),
        ("Bad. Worse, I said", [], []),
        ("Bad! Worse?!", [], ["?", "!"]),
        ("The Food Was Awful", [], []),
        ("Cold soup, cold tea", ["COLD SOUP"], ["Cold", "soup"]),
    ],
)
def test_protected(text, keep, expected):
    found = sorted(protected(text, tokenize(text), keep), key=lambda token: token.start)
    assert [text[token.start : token.end] for token in found] == expected


def test_no_text_is_a_special_token_and_only_words_are_writable():
    vocabulary = Vocabulary.from_counts({"good": 3, "_num_": 3, "😡": 2, "rare": 1}, min_count=2)
    assert vocabulary.encode(["good", "rare", "<mask>"]) == [SPECIALS + 1, UNKNOWN, UNKNOWN]
    assert vocabulary.decode(i for i, ok in enumerate(vocabulary.writable) if ok) == ["good"]


PARTS = [
    "ca",
    "Wo",
    "n't",
    "n’t",
    "<br",
    "/>",
    "a.com/x",
    "@b",
    ":)",
    "1,5",
    "'s",
    "é",
    "好",
    "...",
]


@given(
    st.lists(st.sampled_from([*PARTS, " ", " ", "\n", "\u0301"]) | st.text(max_size=3)).map("".join)
)
def test_words_are_the_tokens_words(text):
    assert words(text) == [token.word for token in tokenize(text)]
