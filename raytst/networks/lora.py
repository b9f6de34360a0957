"""LoRA (Hu et al. 2021): train a low-rank addition to each frozen linear layer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

ADAPTER = "adapter.safetensors"
_DOWN, _UP = ".lora_A.weight", ".lora_B.weight"


class LoraLinear(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int, scale: float) -> None:
        super().__init__()
        self.weight, self.bias, self.scale = frozen.weight, frozen.bias, scale
        self.lora_A = nn.Linear(frozen.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        device = inputs.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype
        )
        bias = None if self.bias is None else self.bias.to(dtype)
        tensors = (inputs.flatten(0, -2), self.weight, self.lora_A.weight, self.lora_B.weight)
        outputs: Tensor = _LoraProduct.apply(*(t.to(dtype) for t in tensors), bias, self.scale)
        return outputs.unflatten(0, inputs.shape[:-1])


class _LoraProduct(torch.autograd.Function):
    """x (W + scale B A)ᵀ + b. Adding in place spares a CPU two passes over the activations."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, w: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, scale: float
    ) -> Tensor:
        low, context.scale = (x @ a.T).mul_(scale), scale
        context.save_for_backward(x, w, a, b, low)
        return linear(x, w, bias).addmm_(low, b.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, w, a, b, low), (gradient,) = context.saved_tensors, gradients
        of_low = (gradient @ b).mul_(context.scale)
        of_x = (gradient @ w).addmm_(of_low, a) if context.needs_input_grad[0] else None
        return of_x, None, of_low.T @ x, gradient.T @ low, None, None


def autocasts_to_bfloat16(device: torch.device) -> bool:
    is_on = torch.is_autocast_enabled(device.type)
    return is_on and torch.get_autocast_dtype(device.type) == torch.bfloat16


def freeze_in_bfloat16(network: nn.Module) -> None:
    """Under autocast, frozen weights and the activations would be converted at every step."""
    for parameter in network.parameters():
        if not parameter.requires_grad and parameter.dtype != torch.bfloat16:
            parameter.data = parameter.data.bfloat16()


def add_adapters(network: nn.Module, rank: int, scale: float, skip: object = None) -> None:
    """Freeze the network, and give each of its linear layers but `skip` an adapter."""
    network.requires_grad_(False)
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear) and module is not skip:
            network.set_submodule(name, LoraLinear(module, rank, scale))


def adapter_of(network: nn.Module) -> dict[str, Tensor]:
    """The adapters' weights, with their scale multiplied in. Empty if there are none."""
    adapter = {}
    for name, module in network.named_modules():
        if isinstance(module, LoraLinear):
            adapter[name + _DOWN] = module.lora_A.weight.detach().cpu()
            adapter[name + _UP] = module.lora_B.weight.detach().cpu() * module.scale
    return adapter


def _layers(adapter: Mapping[str, Tensor]) -> list[str]:
    return [name.removesuffix(_DOWN) for name in adapter if name.endswith(_DOWN)]


def resumable(folder: Path, rank: int | None) -> dict[str, Tensor]:
    """The folder's adapter, if it has one of this rank."""
    adapter = safetensors.torch.load_file(folder / ADAPTER) if (folder / ADAPTER).exists() else {}
    return adapter if any(len(adapter[name + _DOWN]) == rank for name in _layers(adapter)) else {}


@torch.no_grad()
def unmerge(network: nn.Module, adapter: Mapping[str, Tensor]) -> None:
    """Take a merged adapter out of the weights. Layers that have an adapter start from it."""
    for name in _layers(adapter):
        layer: Any = network.get_submodule(name)
        down, up = adapter[name + _DOWN].float(), adapter[name + _UP].float()
        layer.weight -= up @ down
        if isinstance(layer, LoraLinear):
            layer.lora_A.weight.copy_(down)
            layer.lora_B.weight.copy_(up / layer.scale)


def save_adapter(adapter: Mapping[str, Tensor], folder: Path) -> None:
    safetensors.torch.save_file({n: t.half() for n, t in adapter.items()}, folder / ADAPTER)


def merged(weights: Mapping[str, Tensor], adapter: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights` with the adapter added in. Its tensors that are not LoRA's replace theirs."""
    result = {n: t for n, t in {**weights, **adapter}.items() if not n.endswith((_DOWN, _UP))}
    for layer in _layers(adapter):
        change = adapter[layer + _UP].float() @ adapter[layer + _DOWN].float()
        result[f"{layer}.weight"] = weights[f"{layer}.weight"].cpu() + change
    return result
