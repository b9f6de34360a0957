"""What a method declares, so that the rest of raytst can train, sweep and serve it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import nn

from raytst.errors import UserError
from raytst.methods.settings import Range, Settings
from raytst.networks.products import for_inference
from raytst.stages.base import Stage, Store
from raytst.text.edits import Edit
from raytst.text.tokens import Token
from raytst.training.examples import TrainingSet
from raytst.training.phase import Phase
from raytst.training.state import snapshot

S = TypeVar("S", bound=Settings)

DEFAULT_STRENGTH = 0.5
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Segment:
    """A sentence to rewrite, or a whole text where the settings do not split it."""

    text: str
    tokens: list[Token]  # with offsets into `text`
    locked: Set[Token]  # those that must stay as they are
    context: str
    target: int  # among the model's styles
    strength: float
    count: int  # the most candidates that are wanted
    varied: bool = False  # whether a greedy method too should give several


class Candidate(NamedTuple):
    """A rewrite of a segment. What a method leaves out, the Rewriter finds from the text."""

    text: str
    edits: list[Edit] | None = None
    probabilities: np.ndarray | None = None  # [styles]
    preference: float = 0.0  # how much the method itself likes it, in nats


class RunKind(NamedTuple):
    """What decides, besides a method's settings, which stages it needs."""

    paired: bool = False  # the corpus is pairs
    judged: bool = False  # the model gets a judge


class Method(nn.Module, ABC, Generic[S]):
    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    search_space: ClassVar[Mapping[str, Range]]
    paper: ClassVar[Mapping[str, Any] | None] = None  # how that preset differs from the defaults
    is_large: ClassVar[bool] = False  # its gradients take longer to exchange than to compute
    open_vocabulary: ClassVar[bool] = False  # it can write words that the corpus lacks
    further_candidates: ClassVar[int] = 8  # that a judge may read where the first falls short
    reads_context = True
    has_classifier = True  # False: its `style_probabilities` say nothing, and a judge must score it
    float16_safe = True  # whether it can be trained in float16 without overflow

    def __init__(self, settings: S, styles: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.styles = settings, tuple(styles)
        self.targets: list[str] | None = None  # the styles that it writes, if not all

    @classmethod
    def stages(cls, settings: S, run: RunKind = RunKind()) -> dict[str, Stage]:
        """What must be prepared before training, besides the corpus's rows."""
        return {}

    @classmethod
    def enough_rows(cls, settings: S) -> int:
        """With fewer training rows, the user is told of a method that needs fewer."""
        return 0

    @classmethod
    @abstractmethod
    def untrained(cls, settings: S, store: Store) -> tuple[Self, TrainingSet]:
        """A new model and its training examples, from the prepared stages."""

    @abstractmethod
    def phases(self, rows: int) -> list[Phase]:
        """The losses and schedules for so many training examples."""

    def last_phase(self, store: Store) -> tuple[TrainingSet, Phase] | None:
        """For a method that learns its dev and test rows too, once it has been scored."""
        return None

    @abstractmethod
    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        """Each segment's candidates, best first. The segments are one batch, of like length."""

    @abstractmethod
    def style_probabilities(self, segments: Sequence[Segment]) -> np.ndarray:
        """[segments, styles], of their texts: what gives a rewrite its score."""

    def defer_to_judge(self) -> None:
        """The model has a judge. A method that needs its classifier only for scores drops it."""

    def reads(self, segment: Segment) -> bool:
        """Whether it can rewrite this without damage. What it cannot stays as it is."""
        return True

    def settled(self, target: int) -> float:
        """The score from which a sentence counts as in the target style, and is left alone."""
        return self.settings.settled

    def mask(self, segments: Sequence[Segment]) -> list[list[tuple[float, bool]]]:
        """Each token's attribution, and whether the method would hide it."""
        raise UserError(
            f"{self.name} masks no tokens. Use transfer, whose edits show what changes."
        )

    def latent_spaces(self, texts: Sequence[str], targets: Sequence[int]) -> dict[str, np.ndarray]:
        """[texts, width] by title, for the report to plot."""
        return {}

    def for_inference(self, device: torch.device | str | None = None) -> Self:
        """Made ready to rewrite, or a copy that is, if this one is still being trained."""
        return for_inference(self.to(device) if device else self)

    def save(self, folder: Path) -> None:
        safetensors.torch.save_file(snapshot(self), folder / WEIGHTS)

    @classmethod
    def load(cls, settings: S, styles: Sequence[str], folder: Path) -> Self:
        model = cls(settings, styles)
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        return model
