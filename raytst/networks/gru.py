"""A GRU for CPUs, where torch's own is a loop of small operations under autograd.

This one takes the weights' gradient in one matrix product for all steps, not one a step.
"""

from typing import Any

import torch
from torch import Tensor, nn

from raytst.networks import blas
from raytst.networks.products import linear


class Gru(nn.GRU):
    """One layer in one direction, with the weights and the results of `nn.GRU`."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width, batch_first=True)

    def read(self, inputs: Tensor, state: Tensor | None = None) -> Tensor:
        """[batch, time, inputs] to [batch, time, width], starting from `state` [batch, width]."""
        if not inputs.is_cpu:
            return stock_states(self, inputs, state)
        gates = linear(inputs.transpose(0, 1).contiguous(), self.weight_ih_l0, self.bias_ih_l0)
        weight, bias = self.weight_hh_l0, self.bias_hh_l0
        if torch.is_grad_enabled():
            states: Tensor = _Steps.apply(gates, state, weight, bias)
        else:
            states = _steps(gates, state, weight, bias)[0]
        return states.transpose(0, 1)


def stock_states(cell: nn.RNNBase, inputs: Tensor, state: Tensor | None = None) -> Tensor:
    """The states by torch's own kernel, which on a GPU runs in the weights' precision.

    Autocast would give cuDNN float16 even when asked for bfloat16, where no loss scaler keeps
    small gradients from vanishing.
    """
    dtype = next(cell.parameters()).dtype
    with torch.autocast("cuda", enabled=False):
        start = None if state is None else state[None].to(dtype).contiguous()
        states: Tensor = cell(inputs.to(dtype), start)[0]
    return states


def _steps(
    gates: Tensor, start: Tensor | None, weight: Tensor, bias: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The states, and each step's product with `weight`. `gates` ends up holding r, z and n."""
    width = weight.size(1)
    states, products = gates.new_empty(*gates.shape[:2], width), []
    state = None if start is None else start.to(gates.dtype)
    for step, target in zip(gates, states, strict=True):
        if state is None:
            state, product = torch.zeros_like(target), bias.to(step.dtype).expand_as(step)
        else:
            product = linear(state, weight, bias)
        reset, update = step[:, : 2 * width].add_(product[:, : 2 * width]).sigmoid_().chunk(2, 1)
        new = step[:, 2 * width :].addcmul_(reset, product[:, 2 * width :]).tanh_()
        state = torch.lerp(new, state, update, out=target)
        products.append(product[:, 2 * width :])
    return states, products


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gates: Tensor, start: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        gates, weight = gates.clone(), weight.to(gates.dtype)
        states, products = _steps(gates, start, weight, bias.to(gates.dtype))
        ctx.save_for_backward(gates, start, weight, states, *products)
        return states

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gates, start, weight, states, *products = ctx.saved_tensors
        sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
        first = torch.zeros_like(states[0]) if start is None else start.to(states.dtype)
        to_gates, to_products = torch.empty_like(gates), torch.empty_like(gates)
        width, carried = weight.size(1), torch.zeros_like(first)
        for time in reversed(range(len(gates))):
            reset, update, new = gates[time].chunk(3, 1)
            to_reset, to_update, to_new = to_gates[time].chunk(3, 1)
            to_state = carried.add_(upstream[time])
            carried = to_state * update
            torch.ops.aten.tanh_backward.grad_input(to_state - carried, new, grad_input=to_new)
            change = (states[time - 1] if time else first) - new
            sigmoid_slope(change.mul_(to_state), update, grad_input=to_update)
            sigmoid_slope(to_new * products[time], reset, grad_input=to_reset)
            to_products[time, :, : 2 * width] = to_gates[time, :, : 2 * width]
            torch.mul(to_new, reset, out=to_products[time, :, 2 * width :])
            if time or start is not None:
                carried += blas.product(to_products[time], weight)
        to_start = None if start is None else carried
        if not ctx.needs_input_grad[2]:
            return to_gates, to_start, None, None
        before = states[:-1] if start is None else torch.cat([first[None], states[:-1]])
        later = to_products[len(gates) - len(before) :]
        to_weight = blas.product(later.flatten(0, 1).T, before.flatten(0, 1))
        return to_gates, to_start, to_weight, to_products.flatten(0, 1).sum(0)
