"""The training loop of every network, on one process or on each rank of a process group."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from raytst.errors import DivergedError
from raytst.networks.batch import Batch
from raytst.storage import Location
from raytst.training.examples import Share, TrainingSet
from raytst.training.phase import USUAL_WORKERS, Phase
from raytst.training.precision import Precision, choose_dtype
from raytst.training.state import Position, State, snapshot
from raytst.training.step import Step

LOG_EVERY = 10  # steps between readings of the loss, each of which waits for the device
_RECORDS = 20  # of the losses in a phase, at least
_SAVING_SHARE = 0.04  # of the time, at most: a large model is saved less often


@dataclass(frozen=True)
class Hooks:
    """What the caller wants done along the way, on rank 0.

    `report` alone runs on every rank. It receives each record, and whether its dev scores are a
    forecast: only those during the last phase show what the finished model will be like.
    """

    validate: Callable[[], dict[str, float]] | None = None
    objective: str = "joint"  # the dev score that chooses the weights; higher is better
    progress: Callable[[str, int, int], None] = lambda phase, done, total: None
    saved: Callable[[Position], None] = lambda position: None
    report: Callable[[dict[str, Any], bool], None] = lambda record, forecast: None
    stop: Callable[[], bool] = lambda: False  # whether to end early, with the best so far


@dataclass
class Loop:
    model: nn.Module
    examples: TrainingSet
    seed: int
    hooks: Hooks = Hooks()
    checkpoint: Location | None = None
    checkpoint_every: float = 30.0  # seconds
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        self.device = next(self.model.parameters()).device
        self.dtype = choose_dtype(self.precision, self.device)
        distributed = dist.is_available() and dist.is_initialized()
        self.rank, self.world = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
        self._clock = time.monotonic()
        self._save_at = self._clock + self.checkpoint_every
        self.state = State(Position(growth=max(1.0, self.world / USUAL_WORKERS)))
        if self.checkpoint and self.checkpoint.exists():
            self.state = State.load(self.checkpoint)
            self.model.load_state_dict(self.state.weights)

    def grown(self, phases: Sequence[Phase]) -> list[Phase]:
        """The phases, with batch sizes for the number of workers that began this training."""
        return [phase.grown(self.state.position.growth) for phase in phases]

    def fit(self, phases: Sequence[Phase]) -> Position:
        """Train, from the checkpoint if there is one. Rank 0 ends with the best weights."""
        position = self.state.position
        while position.phase < len(phases) and not position.ended_early:
            self._run(phases)
            position.phase, position.step, self.state.moments = position.phase + 1, 0, {}
        if self.state.best_weights:
            self.model.load_state_dict(self.state.best_weights)
        self.model.eval()
        return position

    def _run(self, phases: Sequence[Phase]) -> None:
        position = self.state.position
        phase = phases[position.phase]
        before = sum(earlier.steps for earlier in phases[: position.phase])
        total = sum(each.steps for each in phases)
        step = Step(phase, self.device, self.dtype, self.world)
        self.state.restore_moments(step.optimizer)
        validation_steps = phase.validation_steps()
        record_every = LOG_EVERY * max(1, phase.steps // (_RECORDS * LOG_EVERY))
        seed = [self.seed, position.phase]
        shares = self.examples.shares(phase.batch_size, seed, self.rank, self.world, position.step)
        window: list[dict[str, Tensor]] = []

        self.model.train()
        for share in itertools.islice(shares, max(0, phase.steps - position.step)):
            # Seeding each step makes a resumed run the same as an unbroken one.
            entropy = np.random.SeedSequence([self.seed, position.phase, position.step, self.rank])
            _seed(int(entropy.generate_state(1)[0]), self.device)
            parts, rate = self._parts(share, phase), phase.rate_at(position.step)
            window.append(step.over(parts, rate, idle=not len(share.rows)))
            position.step += 1

            validates, last = position.step in validation_steps, position.step == phase.steps
            if position.step % LOG_EVERY and not (validates or last):
                continue
            losses, position.ended_early = self._mean_losses(window, phase)
            validates, last = validates or position.ended_early, last or position.ended_early
            done = before + position.step
            record = {"phase": phase.name, "step": done, "steps": total, "losses": losses}
            if position.ended_early:
                record["ended_early"] = True
            recorded = validates or last or position.step % record_every == 0
            if self.rank == 0:
                self.hooks.progress(phase.name, done, total)
                if validates:
                    record |= self._validate()
                if recorded:
                    position.history.append(record | {"seconds": self._elapsed()})
                if validates or last or time.monotonic() > self._save_at:
                    self._save(step.optimizer)
            if recorded:
                self.hooks.report(record, validates and not last and phase is phases[-1])
                window.clear()
            if last:
                break

    def _parts(self, share: Share, phase: Phase) -> list[Batch]:
        rows = share.rows if len(share.rows) else np.arange(1)
        parts = np.array_split(rows, math.ceil(len(rows) / (phase.micro_batch or len(rows))))
        return [share.examples.batch(part).to(self.device) for part in parts]

    def _mean_losses(
        self, window: list[dict[str, Tensor]], phase: Phase
    ) -> tuple[dict[str, float], bool]:
        """The recent mean losses and whether to stop. All ranks get the same answer."""
        means = torch.stack([torch.stack(list(losses.values())) for losses in window]).mean(0)
        means = torch.cat([means, means.new_full([1], self.rank == 0 and self.hooks.stop())])
        if self.world > 1:
            dist.all_reduce(means)
        *values, stop = means.tolist()
        losses = dict(zip(window[0], values, strict=True))
        for name, value in losses.items():
            if not math.isfinite(value):
                raise DivergedError(
                    f"training stopped: the {name} loss is {value} by step "
                    f"{self.state.position.step} of the {phase.name} phase. Lower the learning "
                    f"rate (now {phase.learning_rate:g}), or use --set precision=float32."
                )
        return losses, stop > 0

    def _validate(self) -> dict[str, Any]:
        if not self.hooks.validate:
            return {}
        self.model.eval()
        scores = self.hooks.validate()
        self.model.train()
        position, objective = self.state.position, self.hooks.objective
        if not position.best or scores[objective] >= position.best[objective]:
            position.best, self.state.best_weights = scores, snapshot(self.model)
        return {"dev": scores}

    def _elapsed(self) -> float:
        now = time.monotonic()
        self.state.position.seconds += now - self._clock
        self._clock = now
        return round(self.state.position.seconds, 1)

    def _save(self, optimizer: torch.optim.Optimizer) -> None:
        started = time.monotonic()
        if self.checkpoint:
            self.state.capture(self.model, optimizer)
            self.state.save(self.checkpoint)
        self.hooks.saved(self.state.position)
        now = time.monotonic()
        pause = max(self.checkpoint_every, (now - started) / _SAVING_SHARE)
        self._save_at = now + (pause if self.checkpoint_every else 0)


def _seed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
