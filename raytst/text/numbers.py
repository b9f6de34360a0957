"""Numbers that are written in English words."""

from collections.abc import Sequence

import regex

_SMALL = (
    "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split(), 2)}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_VALUES |= {"hundred": 100, "thousand": 1000}
_RATING = regex.compile(r"\S+?(?: (?:out of|/) \S+)?[ -]+stars?\b")


def is_rating(words: Sequence[str], index: int) -> bool:
    """Whether the number at `index` counts stars, which a change of sentiment must change."""
    return bool(_RATING.match(" ".join(words[index : index + 5])))


def spelt_number(words: Sequence[str], index: int) -> int | None:
    """The value of a word such as "forty-two". "One" alone is left out: it is often a pronoun."""
    first, _, rest = words[index].partition("-")
    if first not in _VALUES or is_rating(words, index):
        return None
    return _VALUES[first] + (1 if rest == "one" else _VALUES.get(rest, 0))
