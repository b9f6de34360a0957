"""Which sentences a teacher is given, and into which style."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raytst.corpus.columns import label_of
from raytst.corpus.corpus import Corpus
from raytst.corpus.splits import text_key
from raytst.errors import UserError, unknown
from raytst.text.prose import prose_sentences

PLAIN = "plain"  # what examples of a lone style are rewritten into


class Source(NamedTuple):
    text: str
    style: str
    to: str
    context: str = ""
    rewrite: str = ""  # once a teacher has given a sound one

    def turned_round(self) -> "Source":
        return Source(self.rewrite, self.to, self.style, self.context, self.text)


@dataclass(frozen=True)
class Selection:
    corpus: Corpus
    targets: list[str]
    rows: int | None
    turned: bool  # the corpus has only the wanted style, so each pair is turned round
    max_tokens: int | None = None  # if given, each sentence of a text is a source

    @classmethod
    def of(
        cls, corpus: Corpus, to: Sequence[str], described: Mapping[str, str], rows: int | None
    ) -> "Selection":
        """A target that the corpus lacks must be described."""
        if rows is not None and rows < 1:
            raise UserError(f"--rows must be at least 1, not {rows}")
        styles = corpus.styles
        to = [style if style in styles else label_of(style) for style in to]
        for style in to:
            if style not in styles and style not in described:
                raise UserError(
                    f"{corpus.name}: --to names an {unknown('style', style, styles)}. For a new "
                    f"one, add --describe {style}=WORDS."
                )
        targets = list(dict.fromkeys(to or [s for s in described if s not in styles] or styles))
        if turned := targets == styles and len(styles) == 1:
            targets = [PLAIN if styles != [PLAIN] else "ordinary"]
        return cls(corpus, targets, rows, turned)

    def __iter__(self) -> Iterator[Source]:
        """The styles take turns, so any first rows are balanced, and more rows only add to them."""
        turns = itertools.zip_longest(*map(self._of_style, self.corpus.styles))
        return itertools.islice(filter(None, itertools.chain.from_iterable(turns)), self.rows)

    def _of_style(self, style: str) -> Iterator[Source]:
        others = [target for target in self.targets if target != style]
        for key, text, context in self._texts(style) if others else ():
            yield Source(text, style, others[key % len(others)], context)

    def examples(self, style: str, count: int) -> list[str]:
        return [text for _, text, _ in itertools.islice(self._texts(style), count)]

    def _texts(self, style: str) -> Iterator[tuple[int, str, str]]:
        """Each text once. Dev and test stay unseen, where the corpus can be evaluated on."""
        seen, every = set[int](), len(self.corpus.styles) == 1
        for row in self.corpus.rows():
            if row.style == style and (every or row.split == "train"):
                most = self.max_tokens
                for text in prose_sentences(row.text, most) if most else [row.text]:
                    if (key := text_key(text)) not in seen:
                        seen.add(key)
                        yield key, text, row.context
