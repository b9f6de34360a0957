"""The judge's training data: the package's ratings, and what its corpus says of copies."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from raytst import english
from raytst.corpus.splits import text_key
from raytst.quality.base import QUESTIONS, Case
from raytst.quality.judge import is_copy

UNKNOWN = -1  # a label that was not given
# The judge learns nothing of these, so that its figures on them show how it generalises.
HELD_OUT_STYLE = "confident"
HELD_OUT_DOMAINS = ("auto", "complaints", "office", "science", "youtube")
_DEV_SOURCES = 18  # of the other sources, one in so many, by its hash
_CORPUS_ROWS = {
    "needs rewriting": 2200,
    "unchanged": 1200,
    "already rewritten": 1200,
    "corpus pair": 1200,
}


class Rating(NamedTuple):
    case: Case
    labels: tuple[int, ...]  # style, meaning, language and stays
    writer: str  # what wrote the rewrite
    split: str  # train, dev, domain or style

    @property
    def usable(self) -> bool:
        return self.labels[:3] == (1, 1, 1)


def ratings() -> list[Rating]:
    """Split by source, so that no rewrite of a held-out sentence is learnt."""
    rows = (
        row for file in sorted(english.RATINGS.glob("*.tsv")) for row in english.read_rows(file)
    )
    return [
        Rating(
            Case(row["source"], row["rewrite"], row["to"]),
            (*(int(row[question]) for question in QUESTIONS), UNKNOWN),
            row["writer"],
            _split(row["source"], row["to"], row["domain"]),
        )
        for row in rows
    ]


def of_corpus() -> Iterator[Rating]:
    """A source that the corpus rewrites must not stay. One that it leaves, and a rewrite, may."""
    found: dict[str, list[Rating]] = {kind: [] for kind in _CORPUS_ROWS}

    def add(kind: str, case: Case, *labels: int) -> None:
        found[kind].append(Rating(case, labels, kind, _split(pair["source"], to, pair["domain"])))

    for pair in english.pairs():
        source, rewrite, to = pair["source"], pair["rewrite"], pair["to"]
        if is_copy(Case(source, rewrite, to)):
            add("unchanged", Case(source, source, to), UNKNOWN, UNKNOWN, UNKNOWN, 1)
        else:
            add("needs rewriting", Case(source, source, to), 0, UNKNOWN, UNKNOWN, 0)
            add("already rewritten", Case(rewrite, rewrite, to), 1, UNKNOWN, UNKNOWN, 1)
            add("corpus pair", Case(source, rewrite, to), 1, 1, 1, UNKNOWN)
    for kind, own in found.items():
        yield from random.Random(0).sample(own, min(len(own), _CORPUS_ROWS[kind]))


def _split(source: str, to: str, domain: str) -> str:
    if to == HELD_OUT_STYLE:
        return "style"
    if domain in HELD_OUT_DOMAINS:
        return "domain"
    return "train" if text_key(source) % _DEV_SOURCES else "dev"
