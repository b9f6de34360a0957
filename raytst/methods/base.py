"""What a method declares, so that the rest of raytst can train, sweep and serve it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from raytst.methods.settings import Range, Settings
from raytst.networks.attribution import Attribution, attribute
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.text.edits import Splice
from raytst.text.vocabulary import Vocabulary
from raytst.training.phase import Phase

S = TypeVar("S", bound=Settings)
DEFAULT_STRENGTH = 0.5


class Method(nn.Module, ABC, Generic[S]):
    """A whole model: its frozen helper classifiers and its trainable networks.

    Every method has two helpers. The `marker` gives each token's attribution. The `guide`
    steers training, and gives each rewrite its score.
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    paper: ClassVar[Mapping[str, Any]]  # how the `paper` preset differs from the defaults
    search_space: ClassVar[Mapping[str, Range]]

    def __init__(self, settings: S, vocabulary: Vocabulary, styles: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.vocabulary, self.styles = settings, vocabulary, tuple(styles)
        self.helpers = nn.ModuleDict(
            {
                name: Classifier(spec, len(vocabulary), len(styles)).requires_grad_(False)
                for name, spec in self.helper_specs(settings).items()
            }
        )

    @classmethod
    def helper_specs(cls, settings: S) -> dict[str, ClassifierSpec]:
        """Two separately initialised BiGRU classifiers, unless a method wants others."""
        width, epochs = settings.classifier_width, settings.classifier_epochs
        return {
            name: ClassifierSpec("gru", True, width, 2 * settings.seed + index, epochs=epochs)
            for index, name in enumerate(("marker", "guide"))
        }

    @classmethod
    def attribution(cls, settings: S) -> Attribution:
        return "vanilla_attention"

    @classmethod
    @abstractmethod
    def mark(cls, settings: S, scores: Tensor, text: Tensor) -> Tensor:
        """Turn attributions into the per-token annotation that training reads, from 0 to 1."""

    @classmethod
    @abstractmethod
    def mark_inputs(cls, settings: S) -> dict[str, Any]:
        """The settings that `mark` reads. Its results are cached by them."""

    @abstractmethod
    def phases(self, rows: int) -> list[Phase]: ...

    @abstractmethod
    def rewrite(self, batch: Batch, locked: Tensor, strength: Tensor) -> list[list[Splice]]:
        """Move each row to the style in `batch.styles`, leaving `locked` tokens as they are."""

    @abstractmethod
    def marked(self, scores: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens that the method would hide, for showing to the user."""

    @property
    def guide(self) -> Classifier:
        return cast(Classifier, self.helpers["guide"])

    @property
    def marker(self) -> Classifier:
        return cast(Classifier, self.helpers["marker"])

    @property
    def device(self) -> torch.device:
        return self.guide.output.weight.device

    def scores(self, batch: Batch) -> Tensor:
        return attribute(self.marker, batch, self.attribution(self.settings))

    def other_styles(self, styles: Tensor) -> Tensor:
        """A random style other than each row's own."""
        return (styles + torch.randint_like(styles, 1, len(self.styles))) % len(self.styles)
