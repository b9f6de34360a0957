"""The bodies of the HTTP API, which are also its OpenAPI description."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from raytst.errors import unknown
from raytst.rewriter.records import MOST_BEST, Reason, Status

# Validation runs on the event loop, so it must stop at the first error: a body can hold a million.
Strings = Annotated[list[str], Field(fail_fast=True)]


class MaskBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    text: str | None = None
    texts: Strings | None = None
    context: str | Strings | None = Field(None, description="One for all texts, or one for each")
    keep: str | Strings | None = Field(None, description="Words and phrases never to change")

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, body: Any) -> Any:
        for name in body if isinstance(body, dict) else ():
            if name not in cls.model_fields:
                raise unknown("field", name[:50], cls.model_fields)
        return body

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("give either text or texts")
        if isinstance(self.context, list) and len(self.context) != len(self.all_texts):
            raise ValueError("give one context, or one for each text")
        return self

    @property
    def all_texts(self) -> list[str]:
        return (self.texts or []) if self.text is None else [self.text]

    @property
    def contexts(self) -> list[str]:
        shared = self.context if isinstance(self.context, str) else ""
        return self.context if isinstance(self.context, list) else [shared] * len(self.all_texts)

    @property
    def phrases(self) -> list[str]:
        return [self.keep] if isinstance(self.keep, str) else self.keep or []


class TransferBody(MaskBody):
    to: str | None = Field(None, max_length=1000, description="The style, if there are several")
    strength: float | None = Field(None, ge=0, le=1, description="Higher trades content for style")
    n_best: int = Field(1, ge=1, le=MOST_BEST, description="Over 1, results have `alternatives`")
    quality: bool = Field(False, description="Estimate whether each is usable, and rank by that")
    min_quality: float | None = Field(None, ge=0, le=1, description="Withhold what falls short")


class Quality(BaseModel):
    usable: float
    style: float
    meaning: float
    language: float


class Edit(BaseModel):
    start: int
    end: int
    replacement: str


class Failure(BaseModel):
    sentence: str
    reason: Reason


class Rewrite(BaseModel):
    source: str
    text: str
    to: str
    status: Status
    score: float
    edits: list[Edit]
    quality: Quality | None
    failures: list[Failure]
    by: Literal["model", "teacher"]
    alternatives: "list[Rewrite] | None" = None


class TransferAnswer(BaseModel):
    results: list[Rewrite]
    model: str
