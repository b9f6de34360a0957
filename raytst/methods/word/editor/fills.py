"""The likeliest ways to fill gaps, by a beam search over all of them at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.word.editor.infiller import Infiller, Sides
from raytst.networks.words import token_losses
from raytst.text.vocabulary import END

_ROWS = 96  # of logits at a time, which then stay in a CPU's cache
_FOLDS = 40  # rows of the grid in `_top`, at most


class Gaps(NamedTuple):
    """Spans `[start:end]` of a batch's rows: [gaps] each."""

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

    `bias` [gaps, words] affects which words are chosen, but not their reported probability.
    """
    size, span = len(gaps.row), len(beams)
    gap = torch.arange(size, device=styles.device)
    left, right = sides.left[gaps.row, gaps.start], sides.right[gaps.row, gaps.end]
    styles = styles[gaps.row]
    words, total = gap.new_zeros(size, 0), bias.new_zeros(size)
    biased, found = total, []
    for count, width in enumerate([*beams, 0]):
        hidden = infiller.hidden(left, right[gap], styles[gap]).unflatten(0, (size, -1))
        at_once = size if bias.is_cuda else max(1, _ROWS // hidden.size(1))
        parts = (each.split(at_once) for each in (hidden, biased.view(size, -1), bias))
        steps = [_step(infiller, width, *part) for part in zip(*parts, strict=True)]
        ended, choice, chosen, biased = map(torch.cat, zip(*steps, strict=True))
        padded = pad(words, (0, span - count))
        found.append(Fills(gap, padded, torch.full_like(gap, count), total + ended.flatten()))
        if count == span:
            break
        first = torch.arange(size, device=gap.device)[:, None] * hidden.size(1)
        parent, word = (first + choice // bias.size(1)).flatten(), (choice % bias.size(1)).flatten()
        gap, total = gap[parent], total[parent] + chosen.flatten()
        total = total.masked_fill(biased.flatten() == -torch.inf, -torch.inf)
        words = torch.cat([words[parent], word[:, None]], 1)
        left = infiller.advance(left[parent], word, styles[gap])
    return Fills(*map(torch.cat, zip(*found, strict=True)))


def _step(
    infiller: Infiller, width: int, hidden: Tensor, biased: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each beam's log-probability of ending, and each gap's best `width` next words.

    Each has an index into the gap's [beams * words], a log-probability, and a biased total.
    """
    log_probabilities = infiller.output(hidden).float().log_softmax(-1)  # [gaps, beams, words]
    ended = log_probabilities[..., END].clone()
    if not width:
        return ended, ended, ended, ended
    options = (log_probabilities + bias[:, None]).add_(biased[..., None]).flatten(1)
    biased, choice = _top(options, min(width, bias.size(1)))
    return ended, choice, log_probabilities.flatten(1).gather(1, choice), biased


def _top(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, but quicker: in a grid, the best lie in the columns with the highest maxima."""
    rows = math.gcd(values.size(1), _FOLDS)
    grid = values.unflatten(1, (rows, -1))
    columns = grid.amax(1).topk(min(count, grid.size(2))).indices
    places = columns[:, None] + grid.size(2) * torch.arange(rows, device=values.device)[:, None]
    best, index = values.gather(1, places.flatten(1)).topk(count)
    return best, places.flatten(1).gather(1, index)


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
    # Gaps overlap, and so share most of their (row, place, end).
    time = sides.left.size(1)
    keys, which = ((row * time + place) * time + end).unique(return_inverse=True)
    row, place, end = keys // time**2, keys // time % time, keys % time
    logits = infiller.logits(sides.left[row, place], sides.right[row, end], styles[row])
    wanted = infiller.classes(pad(ids, (0, 1))[row, place]).masked_fill(place == end, END)
    log_probabilities = -token_losses(logits.float(), wanted)[which]
    return log_probabilities.new_zeros(len(sizes)).index_add(0, gap, log_probabilities)
