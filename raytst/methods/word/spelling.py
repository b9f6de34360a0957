"""Recognise a style word that is misspelt or disguised, so that it is not taken for harmless."""

import difflib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import regex

STYLE_WORD_SCORE = 0.95  # the probability that the classifier gives a style word by itself
_DISGUISE = regex.compile(r"[*#$%!@\d]")
_LEAST_LETTERS = 6  # a shorter word that is one letter from a style word is often another word
_LEAST_SIMILARITY = 0.85


class StyleWords:
    def __init__(self, probabilities: Mapping[str, np.ndarray]) -> None:
        """`probabilities` are those of the styles, for each word by itself."""
        self._all = probabilities
        self._style_words = {
            word: p for word, p in probabilities.items() if p.max() > STYLE_WORD_SCORE
        }
        self.meant_by = lru_cache(4096)(self._meant_by)

    def _meant_by(self, unknown: str) -> np.ndarray | None:
        """The probabilities of the style word that an unknown one stands for, if there is one."""
        # A star hides a word on purpose, so any word may be meant. A typo must be a style word's.
        words, found = self._all if "*" in unknown else self._style_words, []
        if not 2 < len(unknown) < 30 or sum(map(str.isalpha, unknown)) < 1 + ("*" not in unknown):
            return None
        if _DISGUISE.search(unknown):
            pattern = ".".join(map(regex.escape, _DISGUISE.split(unknown)))
            found = [word for word in words if regex.fullmatch(pattern, word)]
        elif regex.search(r"(.)\1\1", unknown):
            found = [word for word in words if _without_repeats(word) == _without_repeats(unknown)]
        if not found and len(unknown) >= _LEAST_LETTERS:
            alike = [word for word in words if word[0] == unknown[0]]
            found = difflib.get_close_matches(unknown, alike, 1, _LEAST_SIMILARITY)
        return max((words[word] for word in found), key=np.max, default=None)


def _without_repeats(word: str) -> str:
    return regex.sub(r"(.)\1+", r"\1", word)
