"""Matrix products of a finished model on a CPU, with the weights laid out once for oneDNN.

Where the CPU has bfloat16, large products use it. All else stays in float32.
"""

import copy
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

M = TypeVar("M", bound=nn.Module)

_LARGE = 1 << 15  # weights; smaller products gain less than the conversions cost
_ROWS = 64  # the number of rows that the layout is chosen for


def has_bfloat16() -> bool:
    """Whether this CPU has it in hardware. Emulating it is slower than float32."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(torch.cpu._is_avx512_bf16_supported())  # in every release before the public one


@cache
def can_pack() -> bool:
    """The two operators are private to torch, so they are tried before they are relied on."""
    eye = torch.eye(2)
    try:
        works = torch.equal(_packed_linear(eye, _pack(eye), None), eye)
    except (AttributeError, RuntimeError):
        return False
    return works and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def for_inference(model: M) -> M:
    """The model made ready for inference, or a copy of it if it can still be trained."""
    if any(parameter.requires_grad for parameter in model.parameters()):
        model = copy.deepcopy(model).requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()  # a copy's are apart, and cuDNN would join them each call
    if can_pack():
        for parameter in model.parameters():
            if parameter.is_cpu and parameter.dim() == 2 and parameter.numel() >= _LARGE:
                vars(parameter).setdefault("layouts", _Layouts())
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
    return model.eval()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's. `weight` may be the first rows of a parameter."""
    base = getattr(weight, "_base", None)
    layouts = getattr(weight if base is None else base, "layouts", None)
    if layouts is None or inputs.requires_grad or not inputs.is_cpu or not inputs.numel():
        return functional.linear(inputs, weight, bias)
    dtype = torch.bfloat16 if has_bfloat16() else torch.float32
    if (rows := weight.size(0)) not in layouts:
        layouts[rows] = _pack(weight.to(dtype))
    return _packed_linear(inputs.to(dtype), layouts[rows], bias).float()


def _pack(weight: Tensor) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS))


def _packed_linear(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    operator = torch.ops.mkldnn._linear_pointwise.default
    return cast(Tensor, operator(inputs, packed, bias, "none", [], ""))


class _Layouts(dict[int, Tensor]):
    def __reduce__(self) -> Any:
        return _Layouts, ()  # they cannot be pickled, and are soon made again


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
