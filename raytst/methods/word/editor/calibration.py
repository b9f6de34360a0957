"""What real sentences of each style are like, so that a rewrite is asked for no more."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from raytst.methods.word.editor.ngrams import margin_of
from raytst.methods.word.editor.settings import EditorSettings
from raytst.networks.classifier import Classifier
from raytst.training.examples import Examples

_ROWS = 1000  # of each style
_MARGINS = (2.0, 5.0)  # the least and the most
_PLAIN, _NOT_PLAIN = 0.25, 0.75  # sentences with a word of their style, beside the style with most
_PLAIN_RELIEF = 0.7  # share of the margin that a plain style is let off


def calibrate(
    settings: EditorSettings,
    classifiers: Sequence[Classifier],
    salience: Tensor,
    examples: Examples,
) -> tuple[Tensor, Tensor]:
    """Each style's margin, and its plainness from 0 to 1.

    The margin is the log-odds that three quarters of the style's sentences reach. A plain style,
    such as neutral, is mostly the lack of another: few of its sentences have a word of its own.
    """
    margins, with_own_words = torch.empty(2, len(salience))
    for style in range(len(salience)):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(examples.styles == style))
        real = examples.batch(rows[:_ROWS])
        logits = torch.stack(
            [classifier(real.ids, real.lengths).logits for classifier in classifiers]
        ).mean(0)
        margins[style] = margin_of(logits, real.styles).quantile(0.25)
        with_own_words[style] = settings.is_style_word(
            (salience[style, real.ids] * real.text).amax(1)
        ).mean()
    share = with_own_words / with_own_words.max()
    plain = ((_NOT_PLAIN - share) / (_NOT_PLAIN - _PLAIN)).clamp(0, 1)
    return margins.clamp(*_MARGINS) * (1 - _PLAIN_RELIEF * plain), plain
