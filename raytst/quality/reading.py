"""How the judges read a text: as plain words, since the rubric ignores case and spacing."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import regex
import torch
from torch import Tensor

from raytst.networks.batch import by_length, pad, within

T = TypeVar("T")
Words = list[str]

_WORD = regex.compile(r"\w+(?:['-]\w+)*|[^\w\s]")
_CLITIC = regex.compile(r" (n't|' ?(?:s|m|re|ve|d|ll|t))\b")
_CLOSERS = frozenset(".,!?;:)%")
_BATCH_TOKENS = 1024
_LONGEST_WORD = 24  # characters; the rest of a longer one, such as an id, tells a judge nothing


def plain_words(text: str) -> Words:
    """They end with a stop, whether or not the text does."""
    text = text.encode(errors="replace").decode()  # a tokenizer refuses half a surrogate pair
    text = " ".join(text.lower().replace("’", "'").replace("_num_", "3").split())
    text = _CLITIC.sub(lambda match: match[1].replace(" ", ""), text)
    words = [word[:_LONGEST_WORD] for word in _WORD.findall(text)]
    return words if words[-1:] in (["."], ["!"], ["?"]) else [*words, "."]


class Pieces(NamedTuple):
    ids: list[int]
    words: list[int]  # the word that each piece is part of


def pieces_of(tokenizer: Any, words: Sequence[str]) -> Pieces:
    spelt = [w if w in _CLOSERS or not place else f" {w}" for place, w in enumerate(words)]
    ends = list(itertools.accumulate(map(len, spelt)))
    found = tokenizer.encode("".join(spelt), add_special_tokens=False)
    return Pieces(found.ids, np.searchsorted(ends, [end for _, end in found.offsets]).tolist())


def by_word(words: Words, pieces: Pieces, values: np.ndarray) -> np.ndarray:
    """The sums of the pieces' values, which may be followed by padding."""
    sums = np.zeros((len(words), *values.shape[1:]), values.dtype)
    np.add.at(sums, np.array(pieces.words, int), values[: len(pieces.ids)])
    return sums


@torch.no_grad()
def in_batches(
    run: Callable[[Tensor, Tensor], Iterable[T]], rows: Sequence[list[int]], device: torch.device
) -> list[T]:
    """`run` takes ids and their attention mask. Equal rows are run once."""
    distinct, found = list(dict.fromkeys(map(tuple, rows))), dict[tuple[int, ...], T]()
    for group in by_length([len(row) for row in distinct], _BATCH_TOKENS):
        batch = [distinct[row] for row in group]
        ids = pad(batch, np.int64)
        mask = within(torch.tensor([len(row) for row in batch]), ids.size(1)).long()
        found.update(zip(batch, run(ids.to(device), mask.to(device)), strict=True))
    return [found[tuple(row)] for row in rows]
