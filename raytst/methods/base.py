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
from raytst.training.examples import Examples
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
    paper: ClassVar[Mapping[str, Any] | None]  # how the `paper` preset differs from the defaults
    search_space: ClassVar[Mapping[str, Range]]
    reads_any_word = False  # otherwise, words outside the vocabulary are never edited

    def __init__(
        self,
        settings: S,
        vocabulary: Vocabulary,
        styles: Sequence[str],
        assets: Mapping[str, bytes] | None = None,
    ) -> None:
        """`assets` are files that describe a pretrained encoder. The model folder keeps them."""
        super().__init__()
        self.assets = dict(assets or {})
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
    def pretrained(cls, settings: S) -> tuple[str, int] | None:
        """The encoder to start from, and how many tokens it must be able to read."""
        return None

    @classmethod
    def attribution(cls, settings: S) -> Attribution:
        return "vanilla_attention"

    @classmethod
    @abstractmethod
    def style_mask(cls, settings: S, scores: Tensor, text: Tensor) -> Tensor:
        """Turn attributions into the per-token annotation that training reads, from 0 to 1."""

    @classmethod
    @abstractmethod
    def style_mask_settings(cls, settings: S) -> dict[str, Any]:
        """The settings that `mark` reads. Its results are cached by them."""

    def begin(self, examples: Examples, pretrained: Mapping[str, bytes]) -> None:
        """Take what is not trained, such as counts and pretrained weights, before training."""

    @abstractmethod
    def phases(self, rows: int) -> list[Phase]: ...

    @abstractmethod
    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        """Up to `count` ways to move each row to the style in `batch.styles`, best first.

        All leave the `locked` tokens as they are.
        """

    @abstractmethod
    def masked_tokens(self, scores: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens that the method would hide, for showing to the user."""

    @property
    def style_classifier(self) -> Classifier:
        return cast(Classifier, self.helpers["guide"])

    @property
    def marker(self) -> Classifier:
        return cast(Classifier, self.helpers["marker"])

    @property
    def device(self) -> torch.device:
        return self.style_classifier.output.weight.device

    def scores(self, batch: Batch) -> Tensor:
        return attribute(self.marker, batch, self.attribution(self.settings))

    def probabilities(self, batch: Batch) -> Tensor:
        """[batch, styles]: what gives a rewrite its score."""
        return self.style_classifier(batch.ids, batch.lengths).logits.softmax(-1)

    def other_styles(self, styles: Tensor) -> Tensor:
        """A random style other than each row's own."""
        return (styles + torch.randint_like(styles, 1, len(self.styles))) % len(self.styles)
