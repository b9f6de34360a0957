"""What a judge has learnt of one model's styles and one team's taste. It holds no text."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

FILE = "profile.json"


@dataclass(frozen=True)
class Linear:
    """Log-odds from a vector. Without weights, it is the bias alone."""

    bias: float = 0.0
    weights: list[float] = field(default_factory=list)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        odds = vectors @ self.weights if self.weights else np.zeros(len(vectors))
        return odds + self.bias


@dataclass(frozen=True)
class StyleProfile:
    read_as: str  # the name that the network is given: its own, or one that the network knows
    settled: float  # a source that is this likely to be in the style is not rewritten
    probe: Linear | None = None  # tells the style from a text's vector, where the network cannot


@dataclass(frozen=True)
class Profile:
    threshold: float  # the chance from which a rewrite passes
    settled: float  # for the styles without a profile
    styles: dict[str, StyleProfile] = field(default_factory=dict)
    strictness: Linear = field(default_factory=Linear)  # is added to the log-odds of usable

    def of(self, style: str | None) -> StyleProfile:
        return self.styles.get(style or "") or StyleProfile(style or "", self.settled)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = json.loads((folder / FILE).read_bytes())
        styles = {
            name: StyleProfile(**own | {"probe": own["probe"] and Linear(**own["probe"])})
            for name, own in values["styles"].items()
        }
        return cls(**values | {"styles": styles, "strictness": Linear(**values["strictness"])})


def sigmoid(odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def logit(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, 1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))
