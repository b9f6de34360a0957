"""Choose the tokens to mask."""

import torch
from torch import Tensor


def attention_surplus(attributions: Tensor, lengths: Tensor, lambda_eps: float | Tensor) -> Tensor:
    """Mark the tokens with at least (1 + λ_ε) times the mean attribution (eq. 1-2)."""
    baseline = (1 + lambda_eps) / lengths  # [batch]
    return attributions >= baseline[:, None]  # padding has 0, so it is never marked


def style_mask(
    attributions: Tensor, text: Tensor, free: Tensor, lambda_eps: float | Tensor
) -> Tensor:
    """Attention surplus among the `free` tokens, or the top one of them where that is none.

    The paper would mask nothing then, and could only copy the sentence.
    """
    mask = attention_surplus(attributions, text.sum(1), lambda_eps) & free
    top = attributions.masked_fill(~free, -1).argmax(1, keepdim=True)
    return mask | (torch.zeros_like(mask).scatter(1, top, True) & free)
