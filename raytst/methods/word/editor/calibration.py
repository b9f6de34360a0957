"""What real sentences of each style are like, so that a rewrite is asked for no more."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from raytst.methods.word.editor.evidence import lead
from raytst.methods.word.editor.panel import is_styled
from raytst.networks.classifier import Classifier
from raytst.training.examples import Examples

_ROWS = 1000  # of each style
_MARGINS = (2.0, 5.0)  # the least and the most
_PLAIN_RELIEF = 0.7  # share of the margin that a plain style is let off


def calibrate(
    guides: Sequence[Classifier], lean: Tensor, examples: Examples
) -> tuple[Tensor, Tensor]:
    """Each style's margin, and its plainness from 0 to 1.

    The margin is the log-odds that three quarters of the style's sentences reach. A plain style,
    such as neutral, is mostly the lack of another: few of its sentences have a word of its own.
    """
    margins, marked = torch.empty(2, len(lean))
    for style in range(len(lean)):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(examples.styles == style))
        real = examples.batch(rows[:_ROWS])
        logits = torch.stack([guide(real.ids, real.lengths).logits for guide in guides]).mean(0)
        margins[style] = lead(logits, real.styles).quantile(0.25)
        marked[style] = is_styled((lean[style, real.ids] * real.text).amax(1)).mean()
    plain = (1.5 - 2 * marked / marked.max()).clamp(0, 1)
    return margins.clamp(*_MARGINS) * (1 - _PLAIN_RELIEF * plain), plain
