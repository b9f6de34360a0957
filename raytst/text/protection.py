"""Decide which tokens a rewrite must leave as they are."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import regex

from raytst.text.prose import prose_tokens
from raytst.text.sentences import sentence_starts
from raytst.text.tokens import NUMBER, Token

_EMPHASIS = frozenset("!?！？")
_NUMBER_SIGN = regex.compile(r"[\p{Sc}%‰°+\-−#]")


def protected(
    text: str, tokens: list[Token], keep: Sequence[str] = (), respells: bool = False
) -> set[Token]:
    """Numbers with their signs, links, handles, emoji, "?!", names, and phrases in `keep`.

    Abbreviations and disguised words too, except from a model that `respells`.
    """
    found = {t for t in tokens if t.fixed and not (respells and t.word[0].isalpha())}
    for left, right in itertools.pairwise(tokens):
        if left.end == right.start and NUMBER in (left.word, right.word):
            found.update(t for t in (left, right) if _NUMBER_SIGN.fullmatch(t.word))
        if left.end == right.start and {left.word, right.word} <= _EMPHASIS:
            found.update((left, right))
    if tokens and not text[tokens[0].start : tokens[-1].end].islower():
        found.update(_names(text, tokens))
    tree = _phrase_tree(tuple(keep))
    for start in range(len(tokens) if tree else 0):
        node, at, end = tree, start, start
        while at < len(tokens) and tokens[at].word in node:
            node, at = node[tokens[at].word], at + 1
            end = at if "" in node else end
        found.update(tokens[start:end])
    return found


@lru_cache(maxsize=8)
def _phrase_tree(keep: tuple[str, ...]) -> dict[str, Any]:
    """A trie of words, in which "" ends a phrase."""
    tree: dict[str, Any] = {}
    for phrase in filter(None, keep):
        node = tree
        for word in (*(token.word for token in prose_tokens(phrase)), ""):
            node = node.setdefault(word, {})
    return tree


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
