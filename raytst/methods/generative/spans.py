"""Keep protected spans whole on their way through a generator, which can write anything."""

import difflib
import itertools
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass

import regex

from raytst.text.edits import Edit, edits_between
from raytst.text.prose import prose_tokens
from raytst.text.protection import protected
from raytst.text.tokens import NUMBER, Token

_LONGEST_WORD = 30  # characters; a generator misspells longer ones
_MARKUP = frozenset("[]*_~")
_STAND_IN = regex.compile(r"\bX\d+\b", regex.IGNORECASE)
_WORD = regex.compile(r"\s*(?:\w+(?:[.,:/]\d+)*|\S)")


@dataclass(frozen=True)
class Span:
    """Neighbouring locked tokens, which must stay together."""

    start: int
    end: int
    shown: str  # to the generator: the span itself, or a stand-in such as X1
    hidden: bool

    def stand_in(self, following: str) -> str:
        """Set apart, except from closing punctuation: a generator tends to drop a loose stop."""
        return f" {self.shown}" + " " * (not regex.match(r"[.,!?;:)]+(\s|$)", following))

    def find(self, text: str, position: int = 0) -> regex.Match[str] | None:
        """A generator may change a span's case, and the spaces in it."""
        parts = regex.findall(r"\w+(?:[.,:/]\d+)*|\S", self.shown)
        before = r"(?<![\p{LC}\d]|\d[.,:/])" * bool(regex.match(r"[\p{LC}\d]", self.shown))
        after = r"(?![\p{LC}\d]|(?<=\d)[.,:/]\d)" * bool(regex.match(r"[\p{LC}\d]", self.shown[-1]))
        pattern = before + r"\s*".join(map(regex.escape, parts)) + after
        return regex.search(pattern, text, pos=position) or regex.search(
            pattern, text, regex.IGNORECASE, pos=position
        )


class Guarded:
    """A source as the generator reads it, and the way from what it writes back to edits.

    What a generator would miscopy, such as a link, is hidden behind a stand-in. Names, short
    numbers and kept words are shown, so that it can fit the rest around them.
    """

    def __init__(
        self, text: str, tokens: list[Token], locked: Set[Token], spellable: Callable[[str], bool]
    ) -> None:
        self.text, self.spans = text, list(_spans(text, tokens, locked, spellable))
        ends = [0, *(end for span in self.spans for end in (span.start, span.end)), len(text)]
        self._gaps = list(zip(ends[::2], ends[1::2], strict=True))
        parts = [text[start:end] for start, end in self._gaps]
        for index, span in enumerate(self.spans):
            parts[index] += span.stand_in(parts[index + 1]) if span.hidden else span.shown
        self.shown = " ".join("".join(parts).split())

    def hide_in(self, rewrite: str) -> str:
        """A training pair's other side, with the same stand-ins."""
        for span in self.spans:
            before, found, after = rewrite.partition(self.text[span.start : span.end])
            if span.hidden and found:
                rewrite = before + span.stand_in(after) + after
        return " ".join(rewrite.split())

    def edits(self, written: str) -> list[Edit] | None:
        """None if a span is lost or out of order, or if a number or a link is made up."""
        stretches, position = [], 0
        for span in self.spans:
            if not (match := span.find(written, position)):
                return None
            stretches.append(written[position : match.start()])
            position = match.end()
        stretches.append(written[position:])
        if any(map(_holds_fixed, stretches)):
            return None
        edits = []
        for index, ((start, end), new) in enumerate(zip(self._gaps, stretches, strict=True)):
            old = self.text[start:end]
            # The spaces around a stand-in were put there for the generator.
            if index and self.spans[index - 1].hidden:
                new = " " * _is_apart(old, new.lstrip()) + new.lstrip()
            if index < len(self.spans) and self.spans[index].hidden:
                new = new.rstrip() + " " * (old[-1:].isspace() or not old)
            if not new.strip():
                new = " " if 0 < index < len(self.spans) else ""
            edits += [
                Edit(start + e.start, start + e.end, e.replacement) for e in edits_between(old, new)
            ]
        return edits

    def mended(self, written: str) -> str | None:
        """Undo the changes to protected spans. None if one has moved, and would be duplicated."""
        places = [(0, 0)]
        for span in self.spans:
            if not (match := span.find(self.shown, places[-1][1])):
                return None
            places.append(match.span())
        old, new = _WORD.findall(f" {self.shown}"), _WORD.findall(f" {written}")
        starts = [0, *itertools.accumulate(map(len, old))]
        ours, theirs = ([word.strip().lower() for word in words] for words in (old, new))
        parts, added = [], set[str]()
        for kind, a, b, c, d in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes():
            touches = any(starts[a] <= end and start + 1 < starts[b] for start, end in places[1:])
            if kind != "equal" and (touches or _holds_fixed("".join(new[c:d]))):
                parts += old[a:b]
            else:
                parts += new[c:d]
                added.update(theirs[c:d] if kind != "equal" else ())
        spanned = {w.strip().lower() for span in self.spans for w in _WORD.findall(span.shown)}
        return None if added & spanned else "".join(parts).strip()


def _is_apart(old: str, new: str) -> bool:
    """Whether a space belongs between a span and the text that now follows it."""
    if old.lstrip()[:1] == new[:1] or (old[:1].isalnum() and new[:1].isalnum()):
        return old[:1].isspace()
    return not regex.match(r"[.,!?;:)]", new)


def _holds_fixed(text: str) -> bool:
    return any(t.fixed and not t.word[0].isalpha() for t in prose_tokens(text))


def _spans(
    text: str, tokens: list[Token], locked: Set[Token], spellable: Callable[[str], bool]
) -> Iterator[Span]:
    def must_hide(token: Token) -> bool:
        surface = text[token.start : token.end]
        is_number = token.word == NUMBER and surface != NUMBER
        is_code = token.fixed and not is_number and not token.word[0].isalpha()
        touches = text[token.start - 1 : token.start].strip() or text[token.end :][:1].strip()
        is_markup = surface in _MARKUP and bool(touches)
        return is_code or is_markup or len(surface) > _LONGEST_WORD or not spellable(surface)

    hidden = set(filter(must_hide, tokens))
    taken = {name.upper() for name in _STAND_IN.findall(text)}
    names = (name for number in itertools.count(1) if (name := f"X{number}") not in taken)
    for is_span, group in itertools.groupby(tokens, lambda t: t in locked or t in hidden):
        if is_span:
            run = list(group)
            start, end, hide = run[0].start, run[-1].end, not hidden.isdisjoint(run)
            yield Span(start, end, next(names) if hide else " ".join(text[start:end].split()), hide)


def guarded(text: str, spellable: Callable[[str], bool]) -> Guarded:
    """A training source, protected as it would be in a rewrite."""
    tokens = prose_tokens(text)
    return Guarded(text, tokens, protected(text, tokens, respells=True), spellable)
