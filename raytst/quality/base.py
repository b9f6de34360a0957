"""What a judge is asked, and what it answers. Rewriting and scoring know no more of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

Question = Literal["style", "meaning", "language"]
QUESTIONS: tuple[Question, ...] = ("style", "meaning", "language")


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
    """A sentence, a rewrite of it, and the style that was asked for."""

    source: str
    rewrite: str
    to: str | None


class Verdict(NamedTuple):
    usable: float
    style: float
    meaning: float
    language: float
    passes: bool  # whether the judge expects a reader to accept it
    # For a copy of the source: the chance that it is in the style, or has none to change.
    stays: float | None = None
    settled: bool = False  # for a copy: so surely in the style that no rewrite need be tried

    @property
    def acceptable(self) -> float:
        return self.usable if self.stays is None else self.stays

    @property
    def weakest(self) -> Question:
        return min(QUESTIONS, key=lambda question: getattr(self, question))


class Judge(Protocol):
    def verdicts(self, cases: Sequence[Case]) -> list[Verdict | None]:
        """None for a case that it cannot read: too long, or in another language."""


def text_quality(sentences: Sequence[Verdict | None], has_style: bool = True) -> Quality | None:
    """A text is as good as its weakest sentence.

    One sentence must have the style. Any other that is unchanged is scored by `stays` instead.
    """
    known = [sentence for sentence in sentences if sentence]
    if not known or len(known) < len(sentences):
        return None
    carrier = max(known, key=lambda sentence: (sentence.stays is None, sentence.style))
    rows = [
        s[:4] if s is carrier or s.stays is None else (s.stays, s.stays, s.meaning, s.language)
        for s in known
    ]
    usable, style, meaning, language = (round(min(column), 4) for column in zip(*rows, strict=True))
    if not has_style:
        return Quality(None, None, meaning, language)
    return Quality(usable, style, meaning, language)
