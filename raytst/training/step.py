"""One update of a phase's parameters, on one process or under DDP."""

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from raytst.networks.batch import Batch
from raytst.training.phase import Loss, Phase


class Step:
    def __init__(self, phase: Phase, device: torch.device, dtype: torch.dtype, world: int) -> None:
        self.phase, self.device, self.dtype, self.world = phase, device, dtype, world
        self.objective: nn.Module = _Objective(phase)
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
        """Returns this rank's share of each mean loss."""
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses: dict[str, Loss] = self.objective(batch)
        zero = torch.zeros((), device=self.device)
        counts = torch.stack([zero + loss.count for loss in losses.values()])
        if self.world > 1:
            dist.all_reduce(counts)
        shares = torch.stack([loss.total.float() for loss in losses.values()]) / counts.clamp(min=1)
        total = sum(
            (s * loss.weight for s, loss in zip(shares, losses.values(), strict=True)), zero
        )

        self.optimizer.zero_grad()
        self.scaler.scale(total * self.world).backward()  # DDP averages where we need the sum
        self.scaler.unscale_(self.optimizer)
        if self.phase.clip:
            nn.utils.clip_grad_norm_(self.phase.parameters, self.phase.clip)
        self.optimizer.param_groups[0]["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return dict(zip(losses, shares.detach(), strict=True))


class _Objective(nn.Module):
    """Shows DDP a phase's parameters only, so frozen ones are neither awaited nor sent."""

    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.trainable = nn.ParameterList(phase.parameters)
        self.losses = phase.losses

    def forward(self, batch: Batch) -> dict[str, Loss]:
        return self.losses(batch)
