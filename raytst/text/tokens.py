"""Split text into tokens that remember where they came from."""

import itertools
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

NUMBER, LINK, HANDLE, TAG = "_num_", "_link_", "_handle_", "_tag_"
PLACEHOLDERS = frozenset({NUMBER, LINK, HANDLE, TAG})

# English writes "can" as "ca" before "n't". Models see the full word; `edits` writes it back.
STEMS = {"ca": "can", "wo": "will", "sha": "shall"}

# Scripts that put no space between words are split into characters.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_\u200c]--[{UNSPACED}]]"
_IN_URL = r"[^\s<>\"\u3000-\u303f\uff00-\uff65]"
_URL_END = rf"{_IN_URL}*(?<![.,;:!?')\]])"
_TOKEN = regex.compile(
    rf"""
      (?P<plain>[a-z]++(?=\ |$))
    | (?P<link>(?:[a-z]{{2,8}}://|www\.){_URL_END}
        | {_LETTER}[{_LETTER}.+%'\-]{{0,63}}+@{_LETTER}++(?:[.\-]{_LETTER}++)+
        | (?:[a-z0-9\-]{{1,63}}+\.){{1,5}}
          (?:(?:com|org|net|edu|gov|io|ai|dev|info|co|uk|de|fr|cn|ly)\b(?:[/?:]{_URL_END})?
             | [a-z]{{2,6}}/{_URL_END}))
    | (?P<handle>[@\#]{_LETTER}++(?:[.\-]{_LETTER}++)*)
    | (?P<tag></?[a-z_]\w{{0,20}}\ ?/?>)
    | (?P<emoji>\p{{Regional_Indicator}}{{1,2}}
        | (?=\p{{Extended_Pictographic}}|[\d\#*]\ufe0f?\u20e3)\X
        | [:;]-?(?:[()]|[DP]\b))
    | (?P<word>['’](?:s|m|re|ve|d|ll)\b
        | {_LETTER}++(?:(?:[\-'’]|(?<=\d)[.,:/](?=\d)){_LETTER}++)*)
    | \.{{3,}} | \S\p{{M}}*
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.V1,
)
_CLITIC = regex.compile(r"(?:n['’]t|['’](?:s|m|re|ve|d|ll))$", regex.IGNORECASE)
_DIGIT = regex.compile(r"\p{N}")
_LONGEST_WORD = 1000  # sorting a longer one's combining marks would take quadratic time
_LONGEST_REMEMBERED = 60  # characters
_PLACEHOLDER_OF = {"link": LINK, "handle": HANDLE, "tag": TAG}


class Token(NamedTuple):
    """A stretch of the source, and the word that models see in its place."""

    word: str
    start: int
    end: int
    fixed: bool = False  # a number, link, handle, tag or emoji: never edited, never generated


def tokenize(text: str) -> list[Token]:
    """Cased and raw text gives the same words as its lower-cased, pre-tokenised form."""
    tokens = list(_scan(text))
    for index in range(1, len(tokens)):
        before = tokens[index - 1]
        if tokens[index].word == "n't" and before.word in STEMS:
            tokens[index - 1] = before._replace(word=STEMS[before.word])
    return tokens


def words(text: str) -> list[str]:
    """The tokens' words. Only a tag can hold a space, so what lies between spaces is remembered."""
    if text.isdigit() and text.isascii():  # numbers are too many to remember
        return [NUMBER]
    parts = text.split(" ")
    if "<" in text or max(map(len, parts)) > _LONGEST_REMEMBERED:
        return [token.word for token in tokenize(text)]
    found = list(itertools.chain.from_iterable(map(_words_of, parts)))
    if "n't" not in found:
        return found
    pairs = itertools.zip_longest(found, found[1:])
    return [STEMS.get(word, word) if after == "n't" else word for word, after in pairs]


@lru_cache(maxsize=1 << 16)
def _words_of(part: str) -> tuple[str, ...]:
    return tuple(token.word for token in _scan(part))


def _scan(text: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        kind, surface, (start, end) = match.lastgroup, match[0], match.span()
        if kind == "plain":
            yield Token(surface.lower(), start, end)
        elif kind in _PLACEHOLDER_OF:
            yield Token(_PLACEHOLDER_OF[kind], start, end, fixed=True)
        elif kind == "emoji":
            yield Token(surface.lower(), start, end, fixed=True)
        elif _DIGIT.search(surface):
            yield Token(NUMBER, start, end, fixed=True)
        elif (clitic := _CLITIC.search(surface)) and (cut := clitic.start()):
            yield Token(_normal(surface[:cut]), start, start + cut)
            yield Token(_normal(surface[cut:]), start + cut, end)
        else:
            word = _normal(surface)
            yield Token(word, start, end, fixed=word in PLACEHOLDERS)


@lru_cache(maxsize=1 << 16)
def _normal(surface: str) -> str:
    if surface.startswith("..."):
        return "..."
    if unicodedata.category(surface[0]) == "Cs":  # half a surrogate pair cannot be stored
        return "\ufffd"
    word = surface.lower().replace("’", "'")
    return unicodedata.normalize("NFC", word) if len(word) < _LONGEST_WORD else word
