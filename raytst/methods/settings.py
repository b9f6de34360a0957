"""The settings that every method has, and how a user's values are checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field

from raytst.checked import Checked
from raytst.training.precision import Precision


class Settings(Checked):
    """The defaults are the `fast` preset. None means "scale with the corpus".

    A field without a description is a tuned constant. Users are not offered it, but it is stored
    with the settings, so that retuning it changes no stored model and no resumed run.
    """

    # What release 1 did, for each field that it did not store and whose default now differs.
    release_1: ClassVar[Mapping[str, Any]] = {}

    # The names that stored settings may have for a field, and None for one that is gone.
    former_names: ClassVar[Mapping[str, str | None]] = {}
    # The settings that decide the training data, which all trials of a sweep share.
    unsearchable: ClassVar[Sequence[str]] = ()

    seed: int = Field(0, ge=0, lt=2**31, description="Seed of the weights and the batches")
    max_tokens: int = Field(64, ge=8, le=512, description="Longer text is taken in pieces")
    split_sentences: bool = Field(True, description="Rewrite each sentence of a text by itself")
    epochs: float | None = Field(None, gt=0, description="Epochs of the main phase")
    batch_size: int | None = Field(None, ge=1, description="Sentences a step, over all workers")
    micro_batch: int | None = Field(None, ge=1, description="The most that a worker takes at once")
    learning_rate: float = Field(2e-3, gt=0, description="Peak learning rate")
    decay: bool = Field(True, description="Ramp the learning rate up and down")
    dropout: float | None = Field(None, ge=0, le=0.9, description="Dropout rate")
    budget: float = Field(1.0, gt=0, description="Multiplies the steps of every phase")
    max_steps: int | None = Field(None, ge=1, description="Limit on the steps of each phase")
    precision: Precision = Field("auto", description="Number format of training")
    dev_rows: int = Field(1000, ge=2, description="Dev sentences scored to choose a checkpoint")
    checkpoint_every: float = Field(30, ge=0, description="Seconds between checkpoints")
    attempts: int = Field(3, ge=1, le=8, description="Tries at a sentence, each one stronger")
    screen: bool = Field(True, description="Skip sentences, and drop rewrites, by their score")

    settled: float = 0.7  # a sentence this likely to be in the target style is left alone
    convincing: float = 0.9  # a rewrite less likely than this gets another attempt
    escalation: float = 0.2  # the strength that each attempt adds
    least_gain: float = 0.05  # the probability that a later attempt must add, to be preferred

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """The settings of a stored model or run, which today's defaults must not change."""
        missing: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            missing |= vars(base).get("release_1", {})
        renamed = {cls.former_names.get(name, name): value for name, value in values.items()}
        return cls.checked(missing | {name: value for name, value in renamed.items() if name})

    def steps(self, epochs: float, rows: int, batch_size: int) -> int:
        steps = math.ceil(self.budget * epochs * max(1, rows / batch_size))
        return min(steps, self.max_steps or steps)


@dataclass(frozen=True)
class Range:
    """The values that a sweep may try for a number."""

    low: float
    high: float
    log: bool = False
