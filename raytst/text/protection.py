"""Decide which tokens a rewrite must leave as they are."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from raytst.text.numbers import spelt_number
from raytst.text.prose import prose_tokens
from raytst.text.sentences import sentence_starts
from raytst.text.tokens import NUMBER, Token

_EMPHASIS = frozenset("!?！？")
_NUMBER_SIGN = regex.compile(r"[\p{Sc}%‰°+\-−#]")


def protected(
    text: str, tokens: list[Token], keep: Sequence[str] = (), respells: bool = False
) -> set[Token]:
    """Numbers with their signs, links, handles, emoji, names, and phrases in `keep`.

    A model that `respells` may change abbreviations, disguised words and "?!". It could also
    change what no word method would, so numbers in words are kept.
    """
    found = {t for t in tokens if t.fixed and not (respells and t.word[0].isalpha())}
    for left, right in itertools.pairwise(tokens):
        if left.end == right.start and NUMBER in (left.word, right.word):
            found.update(t for t in (left, right) if _NUMBER_SIGN.fullmatch(t.word))
        if left.end == right.start and {left.word, right.word} <= _EMPHASIS and not respells:
            found.update((left, right))
    if tokens and not text[tokens[0].start : tokens[-1].end].islower():
        found.update(names_in(text, tokens))
    if respells:
        words = [token.word for token in tokens]
        found.update(t for i, t in enumerate(tokens) if spelt_number(words, i) is not None)
    if keep:
        found.update(_kept(tokens, tuple(keep)))
    return found


def _kept(tokens: list[Token], keep: tuple[str, ...]) -> Iterator[Token]:
    """The tokens of the phrases in `keep`, found in one pass by the Aho-Corasick algorithm."""
    (children, fallback, longest), node = _automaton(keep), 0
    lengths = []  # of the longest phrase that ends at each token
    for token in tokens:
        while node and token.word not in children[node]:
            node = fallback[node]
        node = children[node].get(token.word, 0)
        lengths.append(longest[node])
    left = 0
    for token, length in zip(reversed(tokens), reversed(lengths), strict=True):
        if left := max(left - 1, length):
            yield token


@lru_cache(maxsize=8)
def _automaton(keep: tuple[str, ...]) -> tuple[list[dict[str, int]], list[int], list[int]]:
    """A trie of words. Each node has its longest suffix in the trie, and its longest phrase."""
    children: list[dict[str, int]] = [{}]
    longest = [0]
    for phrase in map(prose_tokens, keep):
        node = 0
        for token in phrase:
            node = children[node].setdefault(token.word, len(children))
            if node == len(children):
                children.append({})
                longest.append(0)
        longest[node] = len(phrase)
    fallback, queue = [0] * len(children), list(children[0].values())
    for node in queue:
        longest[node] = max(longest[node], longest[fallback[node]])
        for word, child in children[node].items():
            suffix = fallback[node]
            while suffix and word not in children[suffix]:
                suffix = fallback[suffix]
            fallback[child] = children[suffix].get(word, 0)
            queue.append(child)
    return children, fallback, longest


def _inner_words(text: str, tokens: list[Token]) -> list[Token]:
    """The words that do not open a sentence."""
    starts = {0, *sentence_starts(text, tokens)}
    inside: list[Token] = []
    at_start = True
    for index, token in enumerate(tokens):
        at_start = at_start or index in starts
        if token.word[0].isalpha() and token.word != "n't":
            if not at_start:
                inside.append(token)
            at_start = False
    return inside


def possible_names(text: str, tokens: list[Token]) -> list[Token]:
    """Words with any capital but a sentence's first letter. A text all in capitals has none."""
    words = {t: text[t.start : t.end] for t in tokens if t.word[0].isalpha() and not t.fixed}
    if "".join(words.values()).isupper():
        return []
    inside = set(_inner_words(text, tokens))
    verbs = {t for pair in itertools.pairwise(tokens) if pair[1].word == "n't" for t in pair}
    return [
        token
        for token, surface in words.items()
        if len(surface) > 1 and token not in verbs
        if any(map(str.isupper, surface if token in inside else surface[1:]))
    ]


def names_in(text: str, tokens: list[Token]) -> list[Token]:
    """Words in mixed case, unless a sentence's start or a headline's capitals explain it."""
    inside = _inner_words(text, tokens)
    if len(inside) >= 3 and all(text[token.start].isupper() for token in inside):
        return []

    def mixed_case(token: Token) -> bool:
        surface = text[token.start : token.end]
        return surface != surface.lower() and not surface.isupper()

    return [token for token in inside if mixed_case(token)]
