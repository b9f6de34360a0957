"""A checkpoint of training in progress: one safetensors file, replaced in one step."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from raytst.errors import UserError
from raytst.storage import Location


@dataclass
class Position:
    """How far training has come."""

    phase: int = 0
    step: int = 0
    seconds: float = 0.0
    ended_early: bool = False
    growth: float = 1.0  # of the batches, fixed at the start so that any workers can resume
    best: dict[str, float] = field(default_factory=dict)  # the best dev scores so far
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class State:
    position: Position = field(default_factory=Position)
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)

    def capture(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.weights = snapshot(model)
        self.moments = {
            f"{index}.{name}": tensor.cpu()
            for index, moments in optimizer.state_dict()["state"].items()
            for name, tensor in moments.items()
        }

    def restore_moments(self, optimizer: torch.optim.Optimizer) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in self.moments.items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

    def save(self, file: Location) -> None:
        position = bytearray(json.dumps(asdict(self.position)).encode())
        tensors = {"position": torch.frombuffer(position, dtype=torch.uint8)}
        for group in ("weights", "best_weights", "moments"):
            tensors |= {f"{group}/{name}": t for name, t in getattr(self, group).items()}
        with file.staged() as draft:  # as bytes, it would be in memory twice more
            safetensors.torch.save_file(tensors, draft)

    @classmethod
    def load(cls, file: Location) -> "State":
        try:
            with file.local() as path:
                tensors = safetensors.torch.load_file(path)
            state = cls(Position(**json.loads(tensors.pop("position").numpy().tobytes())))
        except (safetensors.SafetensorError, KeyError) as error:
            raise UserError(
                f"{file}: the checkpoint is damaged. Delete it to train this model again."
            ) from error
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            getattr(state, group)[name] = tensor.clone()
        return state


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
