"""What a method declares, so that the rest of raytst can train, sweep and serve it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
from torch import nn

from raytst.errors import UserError
from raytst.methods.settings import Range, Settings
from raytst.stages.base import Stage, Store
from raytst.storage import Location
from raytst.text.edits import Edit
from raytst.text.tokens import Token
from raytst.training.examples import TrainingSet
from raytst.training.phase import Phase
from raytst.training.state import snapshot

S = TypeVar("S", bound=Settings)

DEFAULT_STRENGTH = 0.5
WEIGHTS = "weights.safetensors"
QUALITY = "quality/"  # the part of a model folder that is not the method's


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


class Teaching(NamedTuple):
    """How a method that learns from pairs gets them, where the corpus has none."""

    teacher: str  # a method to train, or a model
    budget: float  # of that training
    rows: int  # sentences that it rewrites
    min_quality: float  # of a rewrite that is learnt as it is
    turned_share: float  # of the rewrites, the best by style and meaning, that are turned round


class Method(nn.Module, ABC, Generic[S]):
    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    search_space: ClassVar[Mapping[str, Range]]
    paper: ClassVar[Mapping[str, Any] | None] = None  # how that preset differs from the defaults
    implies_quality: ClassVar[bool] = False  # it needs downloads anyway
    is_large: ClassVar[bool] = False  # its gradients take longer to exchange than to compute
    generates: ClassVar[bool] = False  # it writes any word, and owes its style to no classifier

    def __init__(self, settings: S, styles: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.styles = settings, tuple(styles)
        self.targets: list[str] | None = None  # the styles that it writes, if not all

    @classmethod
    def stages(cls, settings: S) -> dict[str, Stage]:
        """What must be prepared before training, besides the corpus's rows."""
        return {}

    @classmethod
    def teaching(cls, settings: S) -> Teaching | None:
        """None for a method that needs no pairs."""
        return None

    @classmethod
    def earlier(cls, settings: S) -> Location | None:
        """The model folder that it is to go on from."""
        return None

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

    @abstractmethod
    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        """Each segment's candidates, best first. The segments are one batch, of like length."""

    @abstractmethod
    def style_probabilities(self, segments: Sequence[Segment]) -> np.ndarray:
        """[segments, styles], of their texts: what gives a rewrite its score."""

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

    def save(self, folder: Path) -> None:
        safetensors.torch.save_file(snapshot(self), folder / WEIGHTS)

    @classmethod
    def load(cls, settings: S, styles: Sequence[str], folder: Path) -> Self:
        model = cls(settings, styles)
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        return model
