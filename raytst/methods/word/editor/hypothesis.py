"""A sentence part-way through its edits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from raytst.text.edits import Splice

WRITTEN = -1  # the origin of a word that the source did not have


@dataclass
class Hypothesis:
    row: int  # of the batch that is being rewritten
    ids: tuple[int, ...]
    origins: tuple[int, ...]  # each token's place in the source
    left: Tensor  # the infiller's state after the tokens that were scored when it was made
    log_probabilities: list[float]  # of its first tokens; once it is scored, of all and END
    total_cost: float = 0.0  # of all its edits
    style_loss: float = 0.0  # the classifiers' losses, and the words left of another style
    fluency: float = 0.0  # its log-likelihood in the target style, less the critic's oddness
    attention: list[float] = field(default_factory=list)
    expanded: bool = False  # whether its own edits have been tried

    def edited(
        self, start: int, end: int, words: Sequence[int], cost: float, left: Tensor
    ) -> "Hypothesis":
        """`left` is the infiller's state at `start`. What lies before it is not read again."""
        return Hypothesis(
            self.row,
            (*self.ids[:start], *words, *self.ids[end:]),
            (*self.origins[:start], *[WRITTEN] * len(words), *self.origins[end:]),
            left,
            self.log_probabilities[:start],
            self.total_cost + cost,
        )

    def splices(
        self, offset: int, length: int, decode: Callable[[list[int]], list[str]]
    ) -> list[Splice]:
        """From a source of `length` tokens, whose text starts at `offset`."""
        splices, cursor, written = [], 0, []
        for id_, origin in zip((*self.ids, 0), (*self.origins, length), strict=True):
            if origin == WRITTEN:
                written.append(id_)
                continue
            if written or origin > cursor:
                splices.append(Splice(cursor - offset, origin - offset, tuple(decode(written))))
            cursor, written = origin + 1, []
        return splices
