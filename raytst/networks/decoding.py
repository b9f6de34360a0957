"""Greedy decoding that cannot lose a locked token, and alignment of its output to the source."""

import difflib
import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from raytst.networks.batch import Batch
from raytst.text.edits import Splice
from raytst.text.vocabulary import BEGIN, END, Vocabulary

EXTRA_TOKENS = 4  # how much longer or shorter than its source an output may be
_LOOKAHEAD = 3  # how far ahead in the source a written word is looked for


def shifted(ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """A decoder's inputs (BEGIN first) and its wanted outputs (END last): [batch, time + 1]."""
    return pad(ids, (1, 0), value=BEGIN), pad(ids, (0, 1)).scatter(1, lengths[:, None], END)


def decode(
    step: Callable[[Tensor], Tensor], batch: Batch, locked: Tensor, vocabulary: Vocabulary
) -> list[list[Splice]]:
    """Rewrite with a decoder: `step` maps the last ids [batch] to scores [batch, words].

    A locked token is forced when the decoder would skip it or end before it. The decoder then
    reads it, so what follows fits it.
    """
    rows = [
        _Row(ids[:length], locks[:length], offset)
        for ids, locks, length, offset in zip(
            batch.ids.tolist(),
            locked.tolist(),
            batch.lengths.tolist(),
            batch.offsets.tolist(),
            strict=True,
        )
    ]
    device = batch.ids.device
    allowed = torch.tensor(vocabulary.writable, device=device)
    allowed[END] = True
    last = torch.full((len(rows),), BEGIN, device=device)
    while not all(row.done for row in rows):
        scores = step(last)
        due = torch.tensor([row.due for row in rows], device=device)
        due_scores = scores.gather(1, due[:, None])[:, 0]
        best_scores, best = scores.masked_fill(~allowed, -torch.inf).max(-1)
        wanted = torch.where(due_scores >= best_scores, due, best).tolist()
        written = [row.write(word) for row, word in zip(rows, wanted, strict=True)]
        last = torch.tensor(written, device=device)
    return [row.splices(vocabulary) for row in rows]


class _Row:
    """One sentence's output so far, and its place in the source."""

    def __init__(self, source: list[int], locked: list[bool], offset: int) -> None:
        self.source, self.offset = source, offset
        self.pending = [index for index, lock in enumerate(locked) if lock]
        self.output: list[int] = []
        self.locks_written = [(-1, -1)]  # their positions in the source and the output
        self.cursor = 0
        self.done = False

    @property
    def due(self) -> int:
        """The source's next word, which may be copied even if it may not be generated."""
        return self.source[self.cursor] if self.cursor < len(self.source) else END

    def write(self, word: int) -> int:
        if self.done:
            return END
        room = len(self.source) + EXTRA_TOKENS - len(self.output)
        if word == END and len(self.source) - self.cursor > EXTRA_TOKENS:
            word = self.due  # a decoder may not stop early and drop the rest
        if self.locks_written[-1][0] == len(self.source) - 1:
            word = END  # a text that ended in a locked token must still end in it
        ahead = self.source[self.cursor : self.cursor + _LOOKAHEAD]
        found = self.cursor + ahead.index(word) if word in ahead else None
        if self.pending:
            lock = self.pending[0]
            in_phrase = self.locks_written[-1][0] == lock - 1
            reached = found is not None and found >= lock
            if reached or in_phrase or word == END or room <= len(self.pending):
                self.locks_written.append((self.pending.pop(0), len(self.output)))
                word = self.source[lock]
                self.output.append(word)
                self.cursor = lock + 1
                return word
        if word == END or room <= 0:
            self.done = True
            return END
        self.output.append(word)
        # A word not found ahead stands in for the source's next one, unless that is locked.
        limit = self.pending[0] if self.pending else len(self.source)
        if found is not None:
            self.cursor = found + 1
        elif self.source[self.cursor - 1 : self.cursor] != [word]:
            self.cursor = min(self.cursor + 1, limit)
        return word

    def splices(self, vocabulary: Vocabulary) -> list[Splice]:
        if len(self.output) <= self.offset:
            return []  # an empty sentence is no rewrite
        splices = []
        ends = (len(self.source), len(self.output))
        for (i, j), (next_i, next_j) in itertools.pairwise([*self.locks_written, ends]):
            old, new = self.source[i + 1 : next_i], self.output[j + 1 : next_j]
            start = i + 1 - self.offset
            matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
            splices += [
                Splice(start + a, start + b, tuple(vocabulary.decode(new[c:d])))
                for kind, a, b, c, d in matcher.get_opcodes()
                if kind != "equal"
            ]
        return splices
