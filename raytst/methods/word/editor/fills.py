"""The likeliest ways to fill gaps, by a beam search over all of them at once."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.word.editor.infiller import Infiller, Sides
from raytst.text.vocabulary import END


class Gaps(NamedTuple):
    """Stretches `[start:end]` of a batch's rows: [gaps] each."""

    row: Tensor
    start: Tensor
    end: Tensor


class Fills(NamedTuple):
    gap: Tensor  # [fills]
    words: Tensor  # [fills, span]
    size: Tensor  # [fills], how many of `words` there are
    log_probability: Tensor  # [fills]


def best_fills(
    infiller: Infiller, sides: Sides, gaps: Gaps, styles: Tensor, bias: Tensor, beams: list[int]
) -> Fills:
    """For each gap the empty fill, `beams[0]` of one word, `beams[1]` of two, and so on.

    `bias` [gaps, words] steers the choice of words, and is no part of their probability.
    """
    size, span = len(gaps.row), len(beams)
    gap = torch.arange(size, device=styles.device)
    left, right = sides.left[gaps.row, gaps.start], sides.right[gaps.row, gaps.end]
    styles = styles[gaps.row]
    words, total = gap.new_zeros(size, 0), bias.new_zeros(size)
    steered, found = total, []
    for count in range(span + 1):
        log_probabilities = infiller.logits(left, right[gap], styles[gap]).float().log_softmax(-1)
        padded = pad(words, (0, span - count))
        found.append(
            Fills(gap, padded, torch.full_like(gap, count), total + log_probabilities[:, END])
        )
        if count == span:
            break
        options = (log_probabilities + steered[:, None]).view(size, -1, bias.size(1)) + bias[
            :, None
        ]
        steered, choice = options.flatten(1).topk(min(beams[count], bias.size(1)))
        first = torch.arange(size, device=gap.device)[:, None] * options.size(1)
        parent, word = (first + choice // bias.size(1)).flatten(), (choice % bias.size(1)).flatten()
        gap, steered, total = (
            gap[parent],
            steered.flatten(),
            total[parent] + log_probabilities[parent, word],
        )
        total = total.masked_fill(steered == -torch.inf, -torch.inf)
        words = torch.cat([words[parent], word[:, None]], 1)
        left = infiller.advance(left[parent], word, styles[gap])
    return Fills(*map(torch.cat, zip(*found, strict=True)))


def current_fills(
    infiller: Infiller, sides: Sides, gaps: Gaps, ids: Tensor, styles: Tensor
) -> Tensor:
    """The log-probability of what each gap holds now: [gaps]."""
    sizes = gaps.end - gaps.start + 1
    gap = torch.repeat_interleave(sizes)
    place = (
        gaps.start[gap] + torch.arange(len(gap), device=gap.device) - (sizes.cumsum(0) - sizes)[gap]
    )
    row, end = gaps.row[gap], gaps.end[gap]
    logits = infiller.logits(sides.left[row, place], sides.right[row, end], styles[row])
    wanted = infiller.classes(pad(ids, (0, 1))[row, place]).masked_fill(place == end, END)
    log_probabilities = logits.float().log_softmax(-1).gather(1, wanted[:, None])[:, 0]
    return log_probabilities.new_zeros(len(sizes)).index_add(0, gap, log_probabilities)
