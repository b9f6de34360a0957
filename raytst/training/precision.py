"""Choose a device, and the number format that is fastest on it."""

from typing import Literal

import torch

from raytst.networks.products import has_bfloat16

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slower."""
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if has_bfloat16() else torch.float32
