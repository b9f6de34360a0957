"""Large float32 matrix products, by whichever library is faster on this CPU.

torch uses Intel's MKL. On AMD's processors NumPy's OpenBLAS is up to 40% faster.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LARGE = 1 << 26  # multiplications; the two libraries are level below this


@cache
def has_faster_blas() -> bool:
    info = Path("/proc/cpuinfo")
    return torch.backends.mkl.is_available() and info.exists() and "AMD" in info.read_text()


def goes_to_numpy(left: Tensor, columns: int) -> bool:
    """Only on one thread, since the two libraries' pools would fight for the cores."""
    return (
        left.is_cpu
        and left.numel() * columns >= _LARGE
        and left.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.get_num_threads() == 1
        and has_faster_blas()
    )


def product(left: Tensor, right: Tensor) -> Tensor:
    """[..., inner] @ [inner, columns], with gradients."""
    if not goes_to_numpy(left, right.size(1)):
        return left @ right
    rows: Tensor = _Product.apply(left.flatten(0, -2), right)
    return rows.unflatten(0, left.shape[:-1])


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        result = left.new_empty(len(left), right.size(1))
        with _pools().limit(limits=1), np.errstate(all="ignore"):  # the loop reports divergence
            np.matmul(left.detach().numpy(), right.detach().numpy(), out=result.numpy())
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), upstream = ctx.saved_tensors, upstream.contiguous()
        to_left = product(upstream, right.T) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return to_left, None
        # In the layout of `right`, which spares a transposed weight a slow copy.
        if right.is_contiguous():
            return to_left, product(left.T, upstream)
        return to_left, product(upstream.T, left).T
