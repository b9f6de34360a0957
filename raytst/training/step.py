"""One update of a phase's parameters, on one process or under DDP."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from raytst.networks.batch import Batch
from raytst.training.phase import Loss, Phase


class Step:
    def __init__(self, phase: Phase, device: torch.device, dtype: torch.dtype, world: int) -> None:
        self.phase, self.device, self.dtype, self.world = phase, device, dtype, world
        self.objective: Any = _Objective(phase)
        if world > 1:
            self.objective = DistributedDataParallel(
                self.objective,
                find_unused_parameters=phase.may_skip_parameters,
                gradient_as_bucket_view=True,
            )
        self.optimizer = torch.optim.AdamW(
            phase.parameters, weight_decay=phase.weight_decay, fused=True
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def __call__(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        return self.over([batch], rate)

    def over(self, parts: Sequence[Batch], rate: float, idle: bool = False) -> dict[str, Tensor]:
        """Accumulate the parts' gradients. Returns this rank's share of each mean loss.

        An `idle` rank has no rows of its own. It makes the same calls as the others, and adds 0.
        """
        own, counts = self._counted_ahead(parts) if len(parts) > 1 else None, None
        self.optimizer.zero_grad()
        means = zero = torch.zeros((), device=self.device)
        for part in parts:
            waits = self.world > 1 and part is not parts[-1]
            with self.objective.no_sync() if waits else contextlib.nullcontext():
                losses = self._losses(self.objective, part)
                if counts is None:  # on every rank after its first pass, in which DDP may talk too
                    counts = self._summed(
                        (self._counts(losses) if own is None else own) * (not idle)
                    )
                totals = torch.stack([loss.total.float() for loss in losses.values()])
                shares, weights = totals * (not idle) / counts, [x.weight for x in losses.values()]
                total = sum(map(torch.mul, shares, weights), zero)
                self.scaler.scale(total * self.world).backward()  # DDP averages; we need the sum
            means = means + shares.detach()
        self.scaler.unscale_(self.optimizer)
        if self.phase.clip:
            nn.utils.clip_grad_norm_(self.phase.parameters, self.phase.clip)
        self.optimizer.param_groups[0]["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return dict(zip(losses, means, strict=True))

    @torch.no_grad()
    def _counted_ahead(self, parts: Sequence[Batch]) -> Tensor:
        """Some counts are known only after a pass, which must draw the same random numbers."""
        with torch.random.fork_rng([self.device] * (self.device.type == "cuda")):
            found = [self._counts(self._losses(self.phase.losses, part)) for part in parts]
        return torch.stack(found).sum(0)

    def _losses(self, losses: Callable[[Batch], dict[str, Loss]], batch: Batch) -> dict[str, Loss]:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return losses(batch)

    def _counts(self, losses: dict[str, Loss]) -> Tensor:
        zero = torch.zeros((), device=self.device)
        return torch.stack([zero + loss.count for loss in losses.values()])

    def _summed(self, counts: Tensor) -> Tensor:
        if self.world > 1:
            dist.all_reduce(counts)
        return counts.clamp(min=1)


class _Objective(nn.Module):
    """Shows DDP a phase's parameters only, so frozen ones are neither awaited nor sent."""

    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.trainable = nn.ParameterList(phase.parameters)
        self.losses = phase.losses

    def forward(self, batch: Batch) -> dict[str, Loss]:
        return self.losses(batch)
