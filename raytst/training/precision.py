"""Choose a device, and the number format that is fastest on it."""

from functools import cache
from typing import Literal

import torch

from raytst.console import warn
from raytst.networks.products import has_bfloat16

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def cuda_problem() -> str:
    """Why torch cannot compute on the GPU, or "" if it can.

    `is_available()` only counts devices, so it is true of a card that the wheel has no kernels for.
    """
    try:
        torch.ones(1, device="cuda").sum().item()
    except (AssertionError, RuntimeError) as error:  # a build for CPUs raises the first
        return f"torch {torch.__version__}: {str(error).splitlines()[0]}"
    return ""


@cache
def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if problem := cuda_problem():
        warn(
            f"torch cannot use this GPU ({problem}), so the CPU is used. Install a torch that "
            "supports the card and its driver."
        )
    return torch.device("cpu" if problem else "cuda")


def choose_dtype(
    precision: Precision, device: torch.device, float16_safe: bool = True
) -> torch.dtype:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slower.

    An older GPU gets float16, or float32 for a model whose activations overflow in float16.
    """
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type != "cuda":
        return torch.bfloat16 if has_bfloat16() else torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16 if float16_safe else torch.float32
