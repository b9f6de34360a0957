"""Cut a long text into pieces that a model can take, losing no token."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import regex
import sentencex

from raytst.text.tokens import UNSPACED, Token

ENDS = frozenset(".!?。！？؟।")
_TRAILING = ENDS | frozenset("\"')]”’」』）")
_PAUSES = frozenset({",", ";", ":", "...", "…", "，", "；", "、"})
_TITLES = frozenset({"mr", "mrs", "ms", "dr", "prof", "st", "vs"})
_ABBREVIATIONS = frozenset({"approx", "incl", "excl", "esp", "est", "lbs", "oz", "hrs", "mins"})
_ALSO_WORDS = frozenset(
    {"no", "me", "may", "ok", "in", "or", "hi", "so", "is", "bad", "art", "mad"}
)
_CONJUNCTIONS = frozenset({"and", "but", "so", "then", "because"})
_RUN_ON, _RUN_ON_JOINTS, _CLAUSES = 30, 4, 10  # tokens, conjunctions, and tokens of a piece
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_STOPS = ".!?,;:。！？，； "
_WRAPPED = 50  # characters: a line as long as this may have been wrapped before a capital


@lru_cache(maxsize=4096)
def is_abbreviation(word: str) -> bool:
    """By the splitter's own lists, with some that they lack and without the everyday words."""
    known = len(sentencex.segment("en", f"We saw {word}. Zoe left.")) == 1
    return word in _ABBREVIATIONS or (known and word not in _ALSO_WORDS)


def pieces(
    text: str, tokens: list[Token], limit: int, by_sentence: bool, by_clause: bool = False
) -> list[list[Token]]:
    """Split into sentences, if asked to or if the text is over `limit` tokens.

    A sentence that is still over the limit is cut after its last comma that fits, or else at
    the limit. `by_clause` splits run-on sentences first.
    """
    whole = not by_sentence and len(tokens) <= limit
    starts = [0, *(() if whole else sentence_starts(text, tokens)), len(tokens)]
    parts = [tokens[a:b] for a, b in itertools.pairwise(starts)]
    if by_clause:
        parts = [clause for part in parts for clause in clauses(part)]
    return [fitting for part in parts for fitting in _fit(part, limit)]


def clauses(tokens: list[Token]) -> list[list[Token]]:
    """A long run-on sentence in short pieces, without the conjunctions between them.

    A generator would drop some of its clauses, and repeat others.
    """
    joints = [i for i, t in enumerate(tokens) if t.word in _CONJUNCTIONS and i < len(tokens) - 3]
    pauses = sum(token.word in _PAUSES for token in tokens)
    if len(tokens) < _RUN_ON or len(joints) - pauses < _RUN_ON_JOINTS:
        return [tokens]
    found, start = [], 0
    for joint in joints:
        if joint - start >= _CLAUSES:
            found.append(tokens[start:joint])
            start = joint + 1
    return [*found, tokens[start:]]


def is_cut(before: str, gap: str, after: str) -> bool:
    """Whether two neighbouring pieces, with `gap` between them, are parts of one sentence."""
    if gap.strip():
        return gap.strip().lower() in _CONJUNCTIONS
    has_ended = before.rstrip("".join(_TRAILING - ENDS))[-1:] in ENDS
    is_wrapped = gap.count("\n") == 1 and after[0].islower()
    return not has_ended and (is_wrapped or "\n" not in gap)


def fitted(source: str, rewrite: str, cut_before: bool, cut_after: bool) -> str:
    """A piece's rewrite, without the capital and the stop that only a whole sentence takes."""
    first = regex.match(r"\p{Lu}\p{Ll}*+\b", rewrite)
    if cut_before and first and first[0] not in ("I", *regex.findall(r"\w+", source)):
        rewrite = rewrite[0].lower() + rewrite[1:]
    if cut_after:
        rewrite = rewrite.rstrip(_STOPS) + source[len(source.rstrip(_STOPS)) :]
    return rewrite


def sentence_starts(text: str, tokens: list[Token]) -> Iterator[int]:
    """The index of each token, bar the first, that opens a sentence."""
    ended = False
    for index in range(1, len(tokens)):
        before, token = tokens[index - 1], tokens[index]
        if before.word in ENDS:
            host = tokens[index - 2].word if index > 1 else ""
            initial = len(host) == 1 and host.isalpha() and host.isascii()
            ended = before.word != "." or not (initial or host in _TITLES)
        elif before.word not in _TRAILING:
            ended = False
        gap = text[before.end : token.start]
        apart = bool(gap) or not before.word.isascii() or text[token.start].isupper()
        trails = token.word in ENDS or (token.word in _TRAILING and not gap)
        if (ended and apart and not trails) or (
            "\n" in gap and not _is_wrapped(text, before, token)
        ):
            ended = False
            yield index


def _is_wrapped(text: str, before: Token, after: Token) -> bool:
    """Whether the line break between two tokens only wraps a sentence."""
    if text.count("\n", before.end, after.start) > 1 or before.word == ":":
        return False
    is_long = (
        "\n" not in text[max(0, before.end - _WRAPPED) : before.end] and before.end >= _WRAPPED
    )
    goes_on = text[after.start].islower() or after.word == "i"
    is_spaced = not _UNSPACED.match(before.word)
    return is_spaced and (goes_on or is_long)


def _fit(tokens: list[Token], limit: int) -> Iterator[list[Token]]:
    start = 0
    while len(tokens) - start > limit:
        cuts = range(start + limit, start + limit // 3, -1)
        cut = next((cut for cut in cuts if tokens[cut - 1].word in _PAUSES), start + limit)
        yield tokens[start:cut]
        start = cut
    if tokens:
        yield tokens[start:]
