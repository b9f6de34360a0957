"""Matrix products of a finished model on a CPU, with the weights laid out once for oneDNN.

Where the CPU has bfloat16, large products use it. All else stays in float32. On other CPUs torch's
own layers are quicker, but for a product with the whole vocabulary.
"""

import copy
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

M = TypeVar("M", bound=nn.Module)

_LARGE = 1 << 15  # weights; smaller products gain less from bfloat16 than the conversions cost
_SMALL = 1 << 13  # with fewer, torch's own product is as quick
_HUGE = 1 << 20  # the same, on a CPU without bfloat16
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
        least = _SMALL if has_bfloat16() else _HUGE
        for parameter in model.parameters():
            if parameter.is_cpu and parameter.dim() == 2 and parameter.numel() >= least:
                vars(parameter).setdefault("layouts", _Layouts())
        for module in model.modules():
            if any(hasattr(weight, "layouts") for weight in module.parameters(recurse=False)):
                module.__class__ = _PACKED.get(type(module), type(module))
    return model.eval()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's. `weight` may be the first rows of a parameter."""
    whole = weight if (base := getattr(weight, "_base", None)) is None else base
    layouts = getattr(whole, "layouts", None)
    if layouts is None or inputs.requires_grad or not inputs.is_cpu or not inputs.numel():
        return functional.linear(inputs, weight, bias)
    dtype = torch.bfloat16 if has_bfloat16() and whole.numel() >= _LARGE else torch.float32
    if (rows := weight.size(0)) not in layouts:
        layouts[rows] = _pack(weight.to(dtype))
    count = inputs.numel() // inputs.size(-1)
    padded = inputs.new_empty(_rounded(count), inputs.size(-1), dtype=dtype)
    padded[:count].view(inputs.shape).copy_(inputs)
    padded[count:] = 0
    return _packed_linear(padded, layouts[rows], bias)[:count].float().view(*inputs.shape[:-1], -1)


def _rounded(count: int) -> int:
    """Up, by an eighth at most. oneDNN compiles a kernel for each number of rows that it meets."""
    return count + -count % (1 << max(0, count.bit_length() - 4))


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


class _Gru(nn.GRU):
    """One layer in one direction, batch first, as all of raytst's are."""

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        if input.requires_grad or not input.is_cpu:
            return super().forward(input, hx)
        (from_input, from_state, input_bias, state_bias), width = (
            self.parameters(),
            self.hidden_size,
        )
        gates = linear(input.transpose(0, 1), from_input, input_bias)  # [time, batch, 3 * width]
        states = gates.new_empty(*gates.shape[:2], width)
        state = None if hx is None else hx[0]
        for step, target in zip(gates, states, strict=True):
            if state is None:
                state, product = torch.zeros_like(target), cast(Tensor, state_bias)
            else:
                product = linear(state, from_state, state_bias)
            reset, update = step[:, :-width].add_(product[..., :-width]).sigmoid_().chunk(2, 1)
            new = step[:, -width:].addcmul_(reset, product[..., -width:]).tanh_()
            state = torch.lerp(new, state, update, out=target)
        return states.transpose(0, 1), states[-1:]


_PACKED: dict[type[nn.Module], type[nn.Module]] = {nn.Linear: _Linear, nn.GRU: _Gru}
