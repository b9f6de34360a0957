"""Decide which tokens a rewrite must leave as they are."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import regex

from raytst.text.sentences import sentence_starts
from raytst.text.tokens import NUMBER, Token, words

_EMPHASIS = frozenset("!?！？")
_NUMBER_SIGN = regex.compile(r"[\p{Sc}%‰°+\-−#]")


def protected(text: str, tokens: list[Token], keep: Sequence[str] = ()) -> set[Token]:
    """Numbers with their signs, links, handles, emoji, "?!", names, and phrases in `keep`."""
    found = {token for token in tokens if token.fixed}
    for left, right in itertools.pairwise(tokens):
        if left.end == right.start and NUMBER in (left.word, right.word):
            found.update(t for t in (left, right) if _NUMBER_SIGN.fullmatch(t.word))
        if left.end == right.start and {left.word, right.word} <= _EMPHASIS:
            found.update((left, right))
    if not text.islower():
        found.update(_names(text, tokens))
    sequence = [token.word for token in tokens]
    present = set(sequence)
    for phrase in _phrases(tuple(keep)):
        for start, word in enumerate(sequence if phrase[0] in present else ()):
            if word == phrase[0] and sequence[start : start + len(phrase)] == phrase:
                found.update(tokens[start : start + len(phrase)])
    return found


@lru_cache(maxsize=8)
def _phrases(keep: tuple[str, ...]) -> list[list[str]]:
    return [phrase for phrase in map(words, keep) if phrase]


def _names(text: str, tokens: list[Token]) -> list[Token]:
    """Words in mixed case, unless a sentence's start or a headline's capitals explain it."""
    starts = {0, *sentence_starts(text, tokens)}
    inside: list[Token] = []
    at_start = True
    for index, token in enumerate(tokens):
        at_start = at_start or index in starts
        if token.word[0].isalpha() and token.word != "n't":
            if not at_start:
                inside.append(token)
            at_start = False
    if len(inside) >= 3 and all(text[token.start].isupper() for token in inside):
        return []

    def mixed_case(token: Token) -> bool:
        surface = text[token.start : token.end]
        return surface != surface.lower() and not surface.isupper()

    return [token for token in inside if mixed_case(token)]
