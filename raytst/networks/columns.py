"""Training on a CPU with sentences as columns: a GRU, and the logits that follow it.

oneDNN lays out the right side of a product again at each call, and is slow to read a transposed
left side. With sentences as columns, the right side is the small one, both for a layer and for
its weight's gradient. Callers still see [batch, time, ...], as a view. Each `d_` in a backward
pass is a gradient of the loss.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

from raytst.networks.words import token_losses

WIDE = 384  # narrower GRUs, which is all of the fast presets', stay torch's own
_ATEN = torch.ops.aten
_TILE = 32  # bfloat16 products are quickest when their inner size is a multiple of this
_BLOCK = 1024  # rows of a weight that are transposed at a time, and so stay in the cache


def suits(cell: nn.Module, inputs: Tensor) -> bool:
    """Whether this is a wide GRU in training on a CPU, or in sampling under autocast."""
    in_training = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    return type(cell) is nn.GRU and cell.hidden_size >= WIDE and inputs.is_cpu and in_training


def gru_states(cell: nn.Module, inputs: Tensor, state: Tensor | None) -> Tensor:
    """[batch, time, inputs] to [batch, time, width], starting from `state` or from zeros."""
    from_input, from_state, input_bias, state_bias = cell.parameters()
    weights = _with_bias(from_input, input_bias), _with_bias(from_state, state_bias)
    return cast(Tensor, _Recurrence.apply(inputs.to(weights[0].dtype), state, *weights))


def word_logits(layer: nn.Linear, states: Tensor, known: Tensor | None = None) -> Tensor:
    """The layer's output [batch, time, words]. If it is `known`, it only gets its gradients."""
    columns = states.permute(2, 1, 0)  # [width, time, batch]
    if torch.is_grad_enabled():
        weight = _with_bias(layer.weight, layer.bias)
        ones = columns.new_ones(weight.size(1) - len(columns), *columns.shape[1:])
        inputs = torch.cat([columns, ones]).flatten(1).to(weight.dtype)
        logits = _Product.apply(weight, inputs, known)
    else:  # one step of sampling, for which autocast remembers the converted weight
        logits = torch.addmm(layer.bias[:, None], layer.weight, columns.flatten(1))
    return cast(Tensor, logits.view(-1, *columns.shape[1:]).permute(2, 1, 0))


def joined_steps(logits: list[Tensor]) -> Tensor:
    """Each step's `word_logits`, as that function takes them back: [words, time * batch]."""
    return torch.cat([step[:, 0].T for step in logits], 1)


def word_losses(logits: Tensor, wanted: Tensor) -> Tensor:
    """The cross-entropy at each position, for logits in either layout: [batch, time]."""
    if logits.stride(-1) == 1:
        return token_losses(logits, wanted)
    losses = _CrossEntropy.apply(logits.permute(2, 1, 0).flatten(1), wanted.T.flatten())
    return cast(Tensor, losses.view(wanted.T.shape).T)


def expected_embeddings(logits: Tensor, table: Tensor) -> Tensor:
    """The table's rows weighted by the softmax of [batch, time, words], in either layout."""
    if logits.stride(-1) == 1:
        return logits.softmax(-1) @ table
    columns = logits.permute(2, 1, 0)
    weights = (columns - columns.detach().amax(0)).exp_().flatten(1)
    sums = pad(table, (0, 1), value=1).T @ weights  # the last row is the softmax's denominator
    return (sums[:-1] / sums[-1]).view(-1, *columns.shape[1:]).permute(2, 1, 0)


def likeliest(logits: Tensor) -> Tensor:
    """The argmax of [batch, words], in either layout. For columns, only pooling is vectorised."""
    if logits.stride(-1) == 1:
        return logits.max(-1).indices
    image = logits.T[None, None].permute(0, 3, 1, 2)  # each sentence is a channel
    return max_pool2d(image, (1, logits.size(1)), return_indices=True)[1].flatten()


def _transposed(weight: Tensor) -> Tensor:
    return weight.T.contiguous() if weight.dtype == torch.bfloat16 else weight.T


def _with_bias(weight: Tensor, bias: Tensor) -> Tensor:
    """In autocast's format, with the bias as one more column, and zeros to fill a tile."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
    spare = -(weight.size(1) + 1) % (_TILE if dtype == torch.bfloat16 else 4)
    zeros = weight.new_zeros(len(weight), spare)
    return torch.cat([part.to(dtype) for part in (weight, bias[:, None], zeros)], 1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, columns: Tensor, known: Tensor | None) -> Any:
        ctx.save_for_backward(weight, columns)
        return weight @ columns if known is None else known

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        weight, columns = ctx.saved_tensors
        d_columns = torch.zeros_like(columns)
        for rows, d_rows in zip(weight.split(_BLOCK), outer.split(_BLOCK), strict=True):
            d_columns.addmm_(_transposed(rows), d_rows)
        return outer @ columns.T, d_columns, None


class _CrossEntropy(torch.autograd.Function):
    """Of [words, places], in their own format. torch's makes four float32 tensors as large."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, wanted: Tensor) -> Any:
        shifted = logits - logits.amax(0)
        at = wanted, torch.arange(logits.size(1))
        own = shifted[at].to(torch.promote_types(logits.dtype, torch.float32))
        slopes = shifted.exp_()
        slopes[at] = 0
        others = slopes.sum(0)  # apart, since bfloat16 would lose them beside a likely word
        slopes[at], total = -others, own.exp() + others
        ctx.save_for_backward(slopes, total)
        return total.log() - own

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        slopes, total = ctx.saved_tensors
        return slopes * (outer / total).to(slopes.dtype), None


class _Recurrence(torch.autograd.Function):
    """Each weight has its bias as a column, so inputs and states get a row of ones.

    reset, update = sigmoid(their product with the input + their product with the state)
    new = tanh(its product with the input + reset * its product with the state)
    state = (1 - update) * new + update * state
    """

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, start: Tensor | None, from_input: Tensor, from_state: Tensor
    ) -> Any:
        (batch, time, size), width = rows.shape, len(from_state) // 3
        inputs = rows.new_zeros(time, batch, from_input.size(1))
        inputs[..., :size], inputs[..., size] = rows.transpose(0, 1), 1
        states = rows.new_empty(time + 1, from_state.size(1), batch)
        states[:, width:], states[0, :width] = 0, 0 if start is None else start.T
        states[:, width], ctx.steps = 1, []
        for step in range(time):
            gates = from_input @ inputs[step].T  # [3 * width, batch]
            if step or start is not None:
                products = from_state @ states[step]
            else:
                products = from_state[:, width, None].repeat(1, batch)
            reset, update = products[:-width].add_(gates[:-width]).sigmoid_().chunk(2)
            new = torch.addcmul(gates[-width:], reset, products[-width:]).tanh_()
            torch.lerp(new, states[step, :width], update, out=states[step + 1, :width])
            if any(ctx.needs_input_grad):
                ctx.steps.append((products, new))
        ctx.size = size
        ctx.save_for_backward(inputs, states, from_input, from_state)
        return states[1:, :width].permute(2, 0, 1)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        """torch's adds up the weights' gradients step by step. Here each is one product."""
        inputs, states, from_input, from_state = ctx.saved_tensors
        needs_rows, needs_start, needs_weights, _ = ctx.needs_input_grad
        batch, time, width = outer.shape
        if outer.stride(0) != 1:  # from rows: transposing is slow unless a step's lie together
            outer = outer.transpose(0, 1).contiguous().transpose(0, 1)
        to_state = _transposed(from_state[:, :width])
        d_state, d_step = outer.new_zeros(width, batch), outer.new_empty(4 * width, batch)
        # Before the activations. The input's product has the first three, the state's the last.
        d_all = outer.new_empty(4 * width, time, batch)
        d_new, d_reset, d_update, d_product = d_step.chunk(4)
        for step in reversed(range(time)):
            products, new = ctx.steps[step]
            reset, update, product = products.chunk(3)
            d_state += outer[:, step].T
            carried = d_state * update
            _ATEN.tanh_backward(d_state - carried, new, grad_input=d_new)
            _ATEN.sigmoid_backward(d_new * product, reset, grad_input=d_reset)
            change = states[step, :width] - new
            _ATEN.sigmoid_backward(change.mul_(d_state), update, grad_input=d_update)
            torch.mul(d_new, reset, out=d_product)
            d_all[:, step] = d_step
            if step or needs_start:
                d_state = carried.addmm_(to_state, d_step[width:])
        d_gates, d_products = d_all.flatten(1)[:-width], d_all.flatten(1)[width:]
        d_rows = d_from_input = d_from_state = None
        if needs_rows:
            to_rows = _transposed(from_input[:, : ctx.size].roll(width, 0))
            d_rows = (to_rows @ d_gates).view(-1, time, batch).permute(2, 1, 0)
        if needs_weights:
            d_from_input = (d_gates @ inputs.flatten(0, 1)).roll(-width, 0)
            d_from_state = d_products @ states[:-1].transpose(0, 1).flatten(1).T
        return d_rows, d_state.T if needs_start else None, d_from_input, d_from_state
