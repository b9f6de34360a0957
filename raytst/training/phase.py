"""What a network tells the loop: its phases, their losses and their schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor, nn

from raytst.networks.batch import Batch

_RAMP_SHARE = 0.08  # of the steps, in which the learning rate rises to its peak
_LAST_RATE = 0.02  # of the peak
USUAL_WORKERS = 4  # that share a default batch; more would each get too little of it
_FEWEST_STEPS = 200  # that a larger batch must leave a phase


@dataclass(frozen=True)
class Loss:
    """A sum, which the loop divides by `count` summed over all workers."""

    total: Tensor
    count: Tensor | int
    weight: float = 1.0


@dataclass(frozen=True)
class Phase:
    name: str
    losses: Callable[[Batch], dict[str, Loss]]
    parameters: list[nn.Parameter]
    steps: int
    batch_size: int  # over all workers
    learning_rate: float
    validations: int  # 0 for a warm-up, whose output cannot show the model's quality
    decay: bool = True  # ramp the rate up and then down, or hold it
    clip: float | None = 1.0
    weight_decay: float = 0.01
    may_skip_parameters: bool = False
    micro_batch: int | None = None  # the most rows that a worker takes at once

    def grown(self, factor: float) -> "Phase":
        """The same rows in larger batches. For Adam, the rate grows by the square root."""
        if (factor := min(factor, self.steps / _FEWEST_STEPS)) <= 1:
            return self
        return replace(
            self,
            steps=math.ceil(self.steps / factor),
            batch_size=round(self.batch_size * factor),
            learning_rate=self.learning_rate * math.sqrt(factor),
            micro_batch=self.micro_batch or self.batch_size,  # if it resumes on fewer workers
        )

    def validation_steps(self) -> set[int]:
        return {math.ceil(self.steps * (k + 1) / self.validations) for k in range(self.validations)}

    def rate_at(self, step: int) -> float:
        if not self.decay:
            return self.learning_rate
        ramp = max(1.0, _RAMP_SHARE * self.steps)
        return self.learning_rate * min((step + 1) / ramp, 1 + _LAST_RATE - step / self.steps)


def scaled_epochs(rows: int, at_100k: float, most: float) -> float:
    """Epochs for a corpus: training time grows with the square root of its size."""
    return min(most, at_100k * math.sqrt(100_000 / rows))


def scaled_batch_size(rows: int, largest: int) -> int:
    """A power of two that leaves a small corpus enough steps in an epoch."""
    return int(min(largest, 2 ** max(5, round(math.log2(math.sqrt(rows) / 2)))))
