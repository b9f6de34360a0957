"""The values of numbers, in digits or in English words."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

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
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SHORT_SCALES = {"k": 10**3, "grand": 10**3, "m": 10**6, "mil": 10**6, "b": 10**9, "bn": 10**9}
_NUMBER = regex.compile(
    r"""
    (?(DEFINE)
      (?P<tens>(?:\L<tens>(?:[ -]\L<units>\b)?|\L<small>|one)\b)
      (?P<hundreds>(?:(?&tens)[ -])?hundred\b(?:[ -](?:and\ )?(?&tens))?|(?&tens))
      (?P<large>[ -](?:thousand|million|billion)\b))
    (?:(?P<currency>\p{Sc}\ ?)?(?P<digits>\d+(?:\.\d+)?)(?:[ -]?(?P<scale>\L<scales>)\b)?
      | (?<![\w-])(?:(?:(?&hundreds)(?&large)|thousand\b)(?:[ -](?:and\ )?(?&hundreds)(?&large)?)*
                    | (?&hundreds)))
    """,
    regex.VERBOSE,
    units=["one", *_SMALL.split()[:8]],
    small=_SMALL.split(),
    tens=_TENS.split(),
    scales=[*_SCALES, *_SHORT_SCALES],
)


class Number(NamedTuple):
    values: frozenset[str]  # in digits. "5k" has two, since it may be five kilometres
    is_spelt: bool


def numbers_in(text: str) -> Iterator[Number]:
    """Of a text in lower case: "25", "$5k", "2 million" or "twenty five", but not "one" alone."""
    for match in _NUMBER.finditer(text):
        if digits := match["digits"]:
            scale = (_SCALES | _SHORT_SCALES).get(match["scale"])
            value = f"{(Decimal(digits) * scale).normalize():f}" if scale else digits
            may_be_unit = match["scale"] in _SHORT_SCALES and not match["currency"]
            yield Number(frozenset({value, digits if may_be_unit else value}), False)
        elif match[0] != "one":
            yield Number(frozenset({str(_value(regex.split("[ -]", match[0])))}), True)


def _value(words: list[str]) -> int:
    total = group = 0
    for word in words:
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += 1 if word == "one" else _VALUES.get(word, 0)
    return total + group


def is_rating(words: Sequence[str], index: int) -> bool:
    """Whether the number at `index` counts stars, which a change of sentiment must change."""
    return bool(_RATING.match(" ".join(words[index : index + 5])))


def spelt_number(words: Sequence[str], index: int) -> int | None:
    """The value of a word such as "forty-two". "One" alone is left out: it is often a pronoun."""
    first, _, rest = words[index].partition("-")
    if first not in _VALUES or is_rating(words, index):
        return None
    return _VALUES[first] + (1 if rest == "one" else _VALUES.get(rest, 0))
