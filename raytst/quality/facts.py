"""Numbers, dates and names are compared exactly: a small network takes "$15" for "$150"."""

import calendar
from typing import NamedTuple

import regex

from raytst.text.numbers import Number, is_rating, numbers_in
from raytst.text.prose import prose_tokens
from raytst.text.protection import names_in
from raytst.text.tokens import HANDLE, LINK, NUMBER, TAG

_DATES = {name.lower() for name in (*calendar.day_name, *calendar.month_name[1:])} - {"may"}
_SHORT_DATES = {date[:size]: date for date in _DATES for size in (3, 4, 5)}  # "sept", "thurs"
_PADDING = regex.compile(r"(?<=\d),(?=\d{3})|(?<=\d)[.:]00?(?!\d)|(?<![\d.,])0+(?=\d)")
_AMOUNTS = {"both", "couple", "pair", "twice", "dozen", "fortnight"}  # a number may spell them out


class _Facts(NamedTuple):
    numbers: set[Number]
    links: set[str]  # and handles
    code: set[str]
    dates: set[str]
    names: set[str]
    words: set[str]


def changes_a_fact(source: str, rewrite: str) -> bool:
    """Whether a number, link, date, name or code was replaced, or a number or link was added.

    What is only dropped may be minor detail, which is left to the network.
    """
    old, new = _facts(source), _facts(rewrite)
    is_one = bool(old.words & {"one", "a", "an", "once", "first"})
    had, has = ({value for n in side.numbers for value in n.values} for side in (old, new))
    added = {n for n in new.numbers if not n.values & (had | {"1"} if is_one else had)}
    if old.words & _AMOUNTS and all(number.values & has for number in old.numbers):
        added = {number for number in added if not number.is_spelt}
    added_date = any(not _is_among(date, old.words) for date in new.dates)
    swapped_name = bool(old.names - new.words) and bool(new.names - old.words)
    swapped_code = bool(old.code - new.code) and bool(new.code - old.code)
    return bool(added or new.links - old.links) or added_date or swapped_name or swapped_code


def _is_among(date: str, words: set[str]) -> bool:
    """Also as "fri", or as "fridays"."""
    return any(len(word) >= 3 and date.startswith(word.removesuffix("s")) for word in words)


def _facts(text: str) -> _Facts:
    tokens = prose_tokens(text)
    surfaces = {token: text[token.start : token.end].lower() for token in tokens}
    words = [_PADDING.sub("", surfaces[t]) if t.word == NUMBER else t.word for t in tokens]
    unrated = " ".join("_" if is_rating(words, i) else word for i, word in enumerate(words))
    return _Facts(
        numbers=set(numbers_in(unrated)),
        links={surfaces[token] for token in tokens if token.word in (LINK, HANDLE)},
        code={surfaces[token] for token in tokens if token.word == TAG},
        dates=_DATES & {*words},
        names={_SHORT_DATES.get(token.word, token.word) for token in names_in(text, tokens)},
        words={_SHORT_DATES.get(token.word, token.word) for token in tokens},
    )
