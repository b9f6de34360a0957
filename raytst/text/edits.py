"""Turn a model's changes to tokens into edits to the user's own string."""

import difflib
import itertools
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import regex

from raytst.text.tokens import PLACEHOLDERS, STEMS, UNSPACED, Token

_CLOSER = regex.compile(r"[.,!?;:]+|n't|'(?:s|m|re|ve|d|ll)")
_UNSPACED = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]")
_LINE_BREAK = regex.compile(r"(?<!\s)[ \t\r]*+\n\s*+")
_SHORT_FORMS = {full: stem for stem, full in STEMS.items()}
_TAKES_NT = frozenset(
    "do does did is are was were has have had can could will would shall should must need "  # noqa: SIM905
    "might ai".split()
)


@dataclass(frozen=True)
class Edit:
    """Replace `source[start:end]`. Offsets count Unicode code points."""

    start: int
    end: int
    replacement: str


class Splice(NamedTuple):
    """Replace the tokens `[start:end]` of a sentence with `words`."""

    start: int
    end: int
    words: tuple[str, ...]


def apply_edits(source: str, edits: Sequence[Edit]) -> str:
    parts, position = [], 0
    for edit in edits:
        parts += [source[position : edit.start], edit.replacement]
        position = edit.end
    return "".join([*parts, source[position:]])


def edits_between(source: str, text: str) -> list[Edit]:
    """The whole-word edits that turn one text into another. All whitespace counts as equal."""
    old, new = (regex.findall(r"\w+|\s+|.", each) for each in (source, text))
    ours, theirs = ([" " if part.isspace() else part for part in parts] for parts in (old, new))
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
    starts = [0, *itertools.accumulate(map(len, old))]
    return [
        Edit(starts[a], starts[b], "".join(new[c:d]))
        for kind, a, b, c, d in matcher.get_opcodes()
        if kind != "equal"
    ]


def apply_splices(words: Sequence[str], splices: Sequence[Splice]) -> list[str]:
    result = list(words)
    for splice in reversed(splices):
        result[splice.start : splice.end] = splice.words
    return result


@dataclass
class _Piece:
    """A token of the output."""

    word: str
    surface: str
    origin: int | None = None  # its index in the source, if it comes from there


def render(
    source: str,
    tokens: list[Token],
    splices: Sequence[Splice],
    locked: Set[Token] = frozenset(),
    dotted_i: bool = False,
) -> list[Edit]:
    """The edits that make `splices` in one sentence, in the sentence's own case and spacing.

    With `dotted_i` the capital of i is İ, as in Turkish.
    """
    return _Renderer(source, tokens, locked, dotted_i).edits(splices) if splices else []


class _Renderer:
    def __init__(
        self, source: str, tokens: list[Token], locked: Set[Token], dotted_i: bool
    ) -> None:
        self.source, self.tokens, self.dotted_i = source, tokens, dotted_i
        self.locked = {index for index, token in enumerate(tokens) if token in locked}
        self.surfaces = [source[token.start : token.end] for token in tokens]
        # gaps[i] is the whitespace before token i. The first and the last are empty.
        self.gaps = ["", *(source[a.end : b.start] for a, b in itertools.pairwise(tokens)), ""]
        closers = [i for i, token in enumerate(tokens) if i and _CLOSER.fullmatch(token.word)]
        self.pretokenised = 2 * sum(bool(self.gaps[i]) for i in closers) > len(closers)
        letters = "".join(s for s, t in zip(self.surfaces, tokens, strict=True) if not t.fixed)
        self.cased = letters != letters.lower()
        self.all_capitals = letters.isupper() and len(letters) > 2

    def edits(self, splices: Sequence[Splice]) -> list[Edit]:
        pieces = [_Piece(t.word, self.surfaces[i], i) for i, t in enumerate(self.tokens)]
        for splice in reversed(splices):
            pieces[splice.start : splice.end] = self._new_pieces(splice)
        self._fix_contractions(pieces)
        self._fix_first_capital(pieces)

        edits: list[Edit | None] = []
        left, run = -1, []
        for piece in pieces:
            if piece.origin is None or piece.surface != self.surfaces[piece.origin]:
                run.append(piece)
                continue
            edits.append(self._between(left, run, piece.origin))
            left, run = piece.origin, []
        edits.append(self._between(left, run, len(self.tokens)))
        return [edit for edit in edits if edit]

    def _new_pieces(self, splice: Splice) -> list[_Piece]:
        old = [s for s in self.surfaces[splice.start : splice.end] if s.lower() != s.upper()]
        pieces = []
        for index, word in enumerate(splice.words):
            model = old[min(index, len(old) - 1)] if old else ""
            if self.all_capitals or (model.isupper() and len(model) > 1):
                surface = self._upper(word)
            elif (word == "i" and self.cased) or (model[:1].isupper() and len(model) > 1):
                surface = (
                    self._upper(word[0]) + word[1:] if index < len(old) or word == "i" else word
                )
            else:
                surface = word
            pieces.append(_Piece(word, surface))
        return pieces

    def _upper(self, word: str) -> str:
        return (word.replace("i̇", "i").replace("i", "İ") if self.dotted_i else word).upper()

    def _fix_contractions(self, pieces: list[_Piece]) -> None:
        """Write "ca" before "n't" and "can" elsewhere, and "not" where "n't" cannot attach."""
        for piece, after in itertools.pairwise([_Piece("", ""), *pieces, _Piece("", "")]):
            untouched = piece.origin is not None and after.origin == piece.origin + 1
            if untouched or (after.origin == 0 and not piece.word):
                continue
            contracts = piece.word in _TAKES_NT and piece.origin not in self.locked
            if after.word == "n't" and not contracts and after.origin not in self.locked:
                after.word, after.surface = "not", _in_case_of(after.surface, "not")
            if piece.word in _SHORT_FORMS and piece.origin not in self.locked:
                form = _SHORT_FORMS[piece.word] if after.word == "n't" else piece.word
                piece.surface = _in_case_of(piece.surface, form)

    def _fix_first_capital(self, pieces: list[_Piece]) -> None:
        if not pieces or pieces[0].origin == 0 or not self.surfaces[0][0].isupper():
            return
        if pieces[0].origin not in self.locked:
            pieces[0].surface = self._upper(pieces[0].surface[0]) + pieces[0].surface[1:]
        for piece in pieces[1:]:
            displaced = piece.origin == 0 and 0 not in self.locked
            if (
                displaced
                and piece.word != "i"
                and piece.surface.istitle()
                and not self.all_capitals
            ):
                piece.surface = piece.surface.lower()

    def _between(self, left: int, run: list[_Piece], right: int) -> Edit | None:
        """The edit that puts `run` between two source tokens that stay."""
        if not run and right == left + 1:
            return None
        opens, closes = left < 0, right == len(self.tokens)
        start = self.tokens[0].start if opens else self.tokens[left].end
        end = self.tokens[-1].end if closes else self.tokens[right].start
        chain = [
            *([] if opens else [_Piece(self.tokens[left].word, "", left)]),
            *run,
            *([] if closes else [_Piece(self.tokens[right].word, "", right)]),
        ]
        old = self.source[start:end]
        new = "".join(piece.surface for piece in chain[:1]) + "".join(
            self._gap(a, b) + b.surface for a, b in itertools.pairwise(chain)
        )
        for line_break in _LINE_BREAK.findall(old)[len(_LINE_BREAK.findall(new)) :]:
            head, space, tail = new.rpartition(" ")  # a wrapped sentence keeps its lines
            new = head + line_break + tail if space else new + line_break
        before = _shared_space(old, new)
        after = _shared_space(old[before:][::-1], new[before:][::-1])
        replacement = new[before : len(new) - after]
        return Edit(start + before, end - after, replacement) if old != new else None

    def _gap(self, left: _Piece, right: _Piece) -> str:
        after_left = None if left.origin is None else self.gaps[left.origin + 1]
        before_right = None if right.origin is None else self.gaps[right.origin]
        old = after_left or before_right or ""
        if left.word in PLACEHOLDERS and _is_word(right.word):
            return old or ("" if _UNSPACED.match(right.word) and after_left == "" else " ")
        if _UNSPACED.match(left.word[-1]) or _UNSPACED.match(right.word):
            return old
        if right.origin and not _is_word(right.word) and before_right is not None:
            return before_right  # punctuation, a clitic or an emoji keeps its distance
        if _CLOSER.fullmatch(right.word):
            return " " if self.pretokenised else ""
        follower = [] if left.origin is None else self.tokens[left.origin + 1 : left.origin + 2]
        glued = after_left == "" and any(_is_word(token.word) for token in follower)
        return "" if glued and not left.word[-1].isalnum() else old or " "


def _shared_space(old: str, new: str) -> int:
    """The length of the whitespace with which both strings start."""
    spaces = len(old) - len(old.lstrip())
    return next((i for i in range(spaces) if old[i] != new[i : i + 1]), spaces)


def _is_word(word: str) -> bool:
    return (word[0].isalnum() or word[0] == "_") and word != "n't"


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.capitalize() if model[0].isupper() else word
