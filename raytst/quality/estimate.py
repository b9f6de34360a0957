"""The chances that a reader says yes, for a sentence and for a text of several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

QUESTIONS = ("style", "meaning", "language")


@dataclass(frozen=True)
class Quality:
    """The chance that a reader says yes to each question, and to all three.

    `usable` and `style` are None where no target style was given.
    """

    usable: float | None
    style: float | None
    meaning: float
    language: float


class Case(NamedTuple):
    """A sentence and a rewrite of it, with the target's place among the model's styles."""

    source: str
    rewrite: str
    target: int | None


class Estimate(NamedTuple):
    style: float
    meaning: float
    language: float
    changed: bool
    harmless: float = 0.0  # for a copy: that it is in no other style, as a plain fact is in none

    @property
    def usable(self) -> float:
        return self.style * self.meaning * self.language


def text_quality(sentences: Sequence[Estimate | None], styled: bool = True) -> Quality | None:
    """Every sentence must pass. One that was left alone need only be in no other style."""
    known = [sentence for sentence in sentences if sentence]
    if not known or len(known) < len(sentences):
        return None
    clearest = max(known, key=lambda sentence: (sentence.changed, sentence.style))
    style = math.prod(s.style if s.changed or s is clearest else s.harmless for s in known)
    meaning, language = math.prod(s.meaning for s in known), math.prod(s.language for s in known)
    if not styled:
        return Quality(None, None, round(meaning, 4), round(language, 4))
    return Quality(*(round(p, 4) for p in (style * meaning * language, style, meaning, language)))
