"""What goes into the engine, what it holds for each sentence, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from raytst.methods.base import DEFAULT_STRENGTH, Segment
from raytst.quality.base import Quality, Verdict
from raytst.text.edits import Edit, apply_edits

MOST_BEST = 10  # rewrites of one text that can be asked for

Status = Literal["rewritten", "unchanged", "failed", "withheld"]
Reason = Literal["style", "meaning", "language", "unreadable"]


@dataclass(frozen=True)
class Failure:
    """A sentence of the source whose rewrite falls short, and in what."""

    sentence: str
    reason: Reason


@dataclass(frozen=True)
class Rewrite:
    """A rewritten text. Applying `edits` to `source` gives `text`."""

    source: str
    text: str
    to: str
    status: Status
    score: float
    edits: list[Edit]
    alternatives: "list[Rewrite] | None" = None  # the next best, or a withheld attempt
    quality: Quality | None = None
    failures: list[Failure] = field(default_factory=list)
    by: Literal["model", "teacher"] = "model"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Rewrite":
        others = values.get("alternatives")
        nested: dict[str, Any] = {
            "edits": [Edit(**edit) for edit in values["edits"]],
            "quality": values["quality"] and Quality(**values["quality"]),
            "failures": [Failure(**failure) for failure in values["failures"]],
            "alternatives": others and list(map(cls.from_dict, others)),
        }
        return cls(**values | nested)

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = vars(self) | {"edits": [dict(vars(edit)) for edit in self.edits]}
        values["quality"] = self.quality and dict(vars(self.quality))
        values["failures"] = [dict(vars(failure)) for failure in self.failures]
        if (others := values.pop("alternatives")) is not None:
            values["alternatives"] = [other.to_dict() for other in others]
        return values


@dataclass(frozen=True)
class Request:
    """One text with its own options, so that different callers can share a batch."""

    text: str
    to: str
    context: str = ""
    strength: float = DEFAULT_STRENGTH
    keep: Sequence[str] = ()
    n_best: int = 1
    quality: bool = False
    min_quality: float | None = None

    @property
    def wants_quality(self) -> bool:
        return self.quality or self.min_quality is not None


class Version(NamedTuple):
    """A sentence's source, or one rewrite of it."""

    edits: list[Edit]
    score: float = 0.0  # the chance that it is in the target style
    in_style: bool = False  # by the method's own classifier
    preference: float = 0.0  # how much the method likes it, in nats
    verdict: Verdict | None = None
    by_teacher: bool = False

    @property
    def passes(self) -> bool:
        """The judge decides, where there is one that can read it."""
        return self.verdict.passes if self.verdict else self.in_style

    @property
    def chance(self) -> float:
        """That a reader accepts it, by the judge."""
        return self.verdict.acceptable if self.verdict else 0.0

    def with_verdict(self, verdict: Verdict | None) -> "Version":
        if not verdict:
            return self
        return self._replace(verdict=verdict, score=max(verdict.style, verdict.stays or 0))


@dataclass
class Sentence:
    """A segment of a request's text, and the best rewrite of it so far."""

    request: Request
    start: int  # in the request's text
    segment: Segment
    source: Version = field(default_factory=lambda: Version([]))
    best: Version = field(default_factory=lambda: Version([]))
    others: list[Version] = field(default_factory=list)
    mask: Sequence[tuple[float, bool]] = ()
    is_readable: bool = True
    is_frame: bool = False  # of a message: its greeting or signature, which stays

    @property
    def has_words(self) -> bool:
        """Of the body. A signature, an emoji or a number alone has no style to get wrong."""
        return not self.is_frame and any(token.word[0].isalpha() for token in self.segment.tokens)

    def text_of(self, version: Version) -> str:
        return apply_edits(self.segment.text, version.edits)

    def shortfall(self, version: Version) -> Reason | None:
        if not self.is_readable:
            return "unreadable"
        if version.passes or not self.has_words:
            return None
        return version.verdict.weakest if version.verdict and version.edits else "style"
