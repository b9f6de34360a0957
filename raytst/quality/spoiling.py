"""Labelled examples for nothing: real sentences, spoilt in the ways that rewriters spoil them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raytst.quality.lexicon import Lexicon
from raytst.quality.reading import Words

UNKNOWN = -1
_JOINTS = (["and"], [",", "and"], [",", "but"], ["but"], [","], [","], ["."])
_LONGEST_HALF = 14  # words, of each of two sentences that are joined


class Example(NamedTuple):
    words: Words
    faults: list[int]  # for each word: 1 if it does not belong or follows a gap, or UNKNOWN
    styles: list[int]  # for each style: whether some part is in it, or UNKNOWN


class Spoiler:
    def __init__(self, sentences: Sequence[Sequence[Words]], lexicon: Lexicon) -> None:
        """`sentences` holds each style's."""
        self._sentences, self._random = sentences, random.Random(0)
        self._short = [[s for s in own if len(s) <= _LONGEST_HALF] or own for own in sentences]
        self._salient = list(map(lexicon.style_words, range(len(sentences))))
        # By style: the words seen after a word, and those seen between two words.
        self._fills = [defaultdict[tuple[str, ...], list[str]](list) for _ in sentences]
        for own, fills in zip(sentences, self._fills, strict=True):
            for sentence in own:
                for before, word, after in zip(
                    ["", *sentence], sentence, [*sentence[1:], ""], strict=False
                ):
                    if word.isalpha():
                        for key in ((), (before,), (before, after)):
                            fills[key].append(word)

    def example(self) -> Example:
        """Every style is drawn equally often."""
        style = self._random.randrange(len(self._sentences))
        ways = (self._whole, self._joined, self._restyled, self._damaged)
        return self._random.choices(ways, (3, 2, 2, 3))[0](style)

    def swaps(self, tries: int) -> Iterator[tuple[Words, Words]]:
        """Short sentences with one style word, before and after it gives way to another style's."""
        for _ in range(tries):
            style = self._random.randrange(len(self._sentences))
            words = self._random.choice(self._short[style])
            if len(places := self._places(words, style)) == 1:
                fill = self._fill(words, places[0], places[0] + 1, self._other(style), salient=True)
                yield words, [fill if place in places else w for place, w in enumerate(words)]

    def _places(self, words: Words, style: int) -> list[int]:
        return [place for place, word in enumerate(words) if word in self._salient[style]]

    def _other(self, style: int) -> int:
        return (style + self._random.randrange(1, len(self._sentences))) % len(self._sentences)

    def _present(self, *styles: int) -> list[int]:
        return [int(style in styles) for style in range(len(self._sentences))]

    def _whole(self, style: int) -> Example:
        words = list(self._random.choice(self._sentences[style]))
        return Example(words, [0] * len(words), self._present(style))

    def _joined(self, style: int) -> Example:
        """Half are of one style, so that the joint itself says nothing."""
        second = self._random.choice([style, self._other(style)])
        first, last = (self._random.choice(self._short[s]) for s in (style, second))
        words = [*first[:-1], *self._random.choice(_JOINTS), *last]
        return Example(words, [UNKNOWN] * len(words), self._present(style, second))

    def _restyled(self, style: int) -> Example:
        """One style word gives way to another style's, which fits its neighbours at best."""
        words, faults, styles = self._whole(style)
        places, other = self._places(words, style), self._other(style)
        if not places:
            return Example(words, faults, styles)
        place = self._random.choice(places)
        fill = self._fill(words, place, place + 1, other, salient=True)
        words[place], faults[place] = fill, 1
        styles[style] = 1 if len(places) > 1 else UNKNOWN
        styles[other] = 1 if fill in self._salient[other] else UNKNOWN
        return Example(words, faults, styles)

    def _damaged(self, style: int) -> Example:
        """A word is put in, replaced or left out. That may change the style, or not."""
        words, faults, styles = self._whole(style)
        start = self._random.randrange(len(words))
        removed, added = self._random.choice([(0, 1), (1, 1), (1, 1), (1, 0), (2, 0), (2, 1)])
        end = min(start + removed, len(words) - 1)
        donor, salient = self._random.randrange(len(styles)), self._random.random() < 0.5
        new = [self._fill(words, start, end, donor, salient)] * added
        if new != words[start:end]:
            changed = {*new, *words[start:end]}
            if any(changed & salient for salient in self._salient):
                styles = [UNKNOWN] * len(styles)
            words[start:end], faults[start:end] = new, [0] * added
            faults[start] = 1
        return Example(words, faults, styles)

    def _fill(self, words: Words, start: int, end: int, style: int, salient: bool) -> str:
        before, after = words[start - 1] if start else "", "".join(words[end : end + 1])
        for key in [(before, after), (before,), ()][self._random.randrange(3) :]:
            seen = self._fills[style].get(key, ())
            for word in self._random.sample(seen, min(len(seen), 30)):
                if [word] != words[start:end] and (not salient or word in self._salient[style]):
                    return word
        return self._random.choice(self._random.choice(self._sentences[style]))
