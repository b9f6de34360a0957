"""Words to ids and back."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import regex

from raytst.text.tokens import PLACEHOLDERS, words

# Special tokens are ids without a spelling, so no text can be mistaken for one.
PAD, UNKNOWN, MASK, BEGIN, END, SEPARATOR = range(6)
SPECIALS = 6

_WRITABLE = regex.compile(r"[\p{L}\p{M}'_\-\u200c]+|\.\.\.|[.,!?;:&，。！？、；：]")


class Vocabulary:
    """The words that a model knows, most frequent first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words, SPECIALS)}

    @classmethod
    def from_counts(
        cls, counts: Mapping[str, int], min_count: int = 1, limit: int | None = None
    ) -> "Vocabulary":
        frequent = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(frequent, key=lambda word: (-counts[word], word))[:limit])

    def __len__(self) -> int:
        return SPECIALS + len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def encode_text(self, text: str, context: str = "") -> list[int]:
        """As a classifier reads it: `context SEPARATOR text`, or only `text`."""
        prefix = [*self.encode(words(context)), SEPARATOR] if context.strip() else []
        return prefix + self.encode(words(text))

    def encode_row(self, text: Sequence[str], context: Sequence[str]) -> tuple[list[int], int]:
        """The same for words, with where the text starts. An empty text is one unknown word."""
        prefix = [*self.encode(context), SEPARATOR] if context else []
        return prefix + (self.encode(text) or [UNKNOWN]), len(prefix)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Spell ids. Special tokens have no spelling, and are left out."""
        return [self.words[index - SPECIALS] for index in ids if index >= SPECIALS]

    @cached_property
    def writable(self) -> list[bool]:
        """For each id, whether a model may put it into a text: words and plain punctuation."""
        return [False] * SPECIALS + [
            word not in PLACEHOLDERS and bool(_WRITABLE.fullmatch(word)) for word in self.words
        ]

    @cached_property
    def dotted_i(self) -> bool:
        """Whether this is a language such as Turkish, which tells i from ı in capitals too."""
        return sum("ı" in word for word in self.words) > len(self.words) / 50
