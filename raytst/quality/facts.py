"""Numbers, dates and names are compared exactly: a small network takes "$15" for "$150"."""

import calendar
from typing import NamedTuple

import regex

from raytst.text.numbers import is_rating, spelt_number
from raytst.text.prose import prose_tokens
from raytst.text.protection import names_in
from raytst.text.tokens import HANDLE, LINK, NUMBER

_DATES = {name.lower() for name in (*calendar.day_name, *calendar.month_name[1:])} - {"may"}
_DIGITS = regex.compile(r"\d+(?:\.\d+)?")
_PADDING = regex.compile(r"(?<=\d),(?=\d{3})|(?<=\d)[.:]00?(?!\d)|(?<![\d.,])0+(?=\d)")
_AMOUNTS = {"both", "couple", "pair", "twice", "dozen", "fortnight"}  # a number may spell them out


class _Facts(NamedTuple):
    exact: set[str]  # numbers, links and handles
    spelt: set[str]  # those of the numbers that are written in words
    dates: set[str]
    names: set[str]
    words: set[str]


def changes_a_fact(source: str, rewrite: str) -> bool:
    """Whether a number, link, date or name gave way to another, or a number or link was added.

    What is only dropped may be minor detail, which is left to the network.
    """
    old, new = _facts(source), _facts(rewrite)
    is_one = bool(old.words & {"one", "a", "an", "once", "first"})
    added_numbers = new.exact - old.exact - ({"1"} if is_one else set())
    if old.exact <= new.exact and old.words & _AMOUNTS:
        added_numbers -= new.spelt
    added_date = any(not _is_among(date, old.words) for date in new.dates)
    swapped_name = bool(old.names - new.words) and bool(new.names - old.words)
    return bool(added_numbers) or added_date or swapped_name


def _is_among(date: str, words: set[str]) -> bool:
    """Also as "fri", or as "fridays"."""
    return any(len(word) >= 3 and date.startswith(word.removesuffix("s")) for word in words)


def _facts(text: str) -> _Facts:
    tokens = prose_tokens(text)
    words, exact, spelt = [token.word for token in tokens], set[str](), set[str]()
    for index, token in enumerate(tokens):
        surface = text[token.start : token.end].lower()
        if token.word in (LINK, HANDLE):
            exact.add(surface)
        elif token.word == NUMBER and not is_rating(
            [*words[:index], surface, *words[index + 1 :]], index
        ):
            exact.update(_DIGITS.findall(_PADDING.sub("", surface)))
        elif (value := spelt_number(words, index)) is not None:
            spelt.add(str(value))
    names = {token.word for token in names_in(text, tokens)}
    return _Facts(exact | spelt, spelt, _DATES & {*words}, names, {*words})
