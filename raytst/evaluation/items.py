"""The sentences to be rewritten, and any system's rewrites of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.errors import UserError, quoted, unknown
from raytst.methods import GENERATOR
from raytst.model_folder import is_model, read_card
from raytst.rewriter import Rewrite, Rewriter
from raytst.storage import Location, PathLike
from raytst.tables.lines import TextFile
from raytst.text.tokens import STEMS, tokenize

_SHIFTS = (-3, -2, -1, 1, 2, 3)
_WINDOW = 50  # lines that are checked together for lining up


@dataclass(frozen=True)
class Item:
    text: str
    style: str
    target: str
    context: str = ""
    references: tuple[str, ...] = ()
    paired: bool = False  # its references are the corpus's own rewrites


def plain(text: str) -> str:
    """Lower-cased and tokenised, so that every system's text is compared alike."""
    return " ".join(
        text[token.start : token.end].lower()
        if token.fixed or token.word in STEMS.values()
        else token.word
        for token in tokenize(text)
    )


def with_targets(rows: Iterable[Row], targets: Sequence[str]) -> list[Item]:
    """Among several targets, a sentence's is drawn by its hash. A pair states its own.

    A source of several pairs is one item, with their rewrites as its references.
    """
    items: list[Item] = []
    rewrites: dict[Item, list[str]] = {}
    for row in rows:
        if row.rewrite and row.to in targets:
            item = Item(row.text, row.style, row.to, row.context, paired=True)
            rewrites.setdefault(item, []).append(row.rewrite)
        elif not row.rewrite and (others := [style for style in targets if style != row.style]):
            target = others[text_key(row.text) % len(others)]
            items.append(Item(row.text, row.style, target, row.context))
    return items + [replace(item, references=tuple(found)) for item, found in rewrites.items()]


def test_items(
    corpus: Corpus,
    styles: Sequence[str],
    source: str | None,
    to: str | None,
    systems: Sequence["System"],
) -> list[Item]:
    """The test sentences, style by style in the order of `styles`, with their references.

    Without `to`, the targets are those that all `systems` have learnt.
    """
    for style in (source, to):
        if style is not None and style not in styles:
            raise unknown("style", style, sorted(styles))
    targets = [to] if to else [s for s in styles if all(s in each.targets for each in systems)]
    rows = [row for row in corpus.rows() if row.split == "test"]
    items: list[Item] = []
    for style in styles:
        part = with_targets((row for row in rows if row.style == style), targets)
        if part and source in (None, style):
            items += part if corpus.paired else _with_references(corpus, style, part)
    if not items:
        raise UserError(f"{corpus.name}: has no test sentences to rewrite. Check --from and --to.")
    if corpus.paired and all(item.references for item in items):
        return items
    fewest = min(len(item.references) for item in items)
    return [replace(item, references=item.references[:fewest]) for item in items]


def _with_references(corpus: Corpus, style: str, items: list[Item]) -> list[Item]:
    columns = [_read_reference(file, items) for file in corpus.references(style)]
    return [
        replace(item, references=tuple(rest)) for item, *rest in zip(items, *columns, strict=True)
    ]


def _read_reference(file: Location, items: list[Item]) -> list[str]:
    """Lines of `source TAB rewrite` are paired by their source, and others by their place."""
    lines = [line.strip("\r\n") for line in TextFile(file)]
    if not all("\t" in line for line in lines if line):
        return read_outputs(file, items)
    pairs = {plain(line.partition("\t")[0]): line.partition("\t")[2] for line in lines}
    for item in items:
        if plain(item.text) not in pairs:
            raise UserError(f"{file}: has no rewrite of the test sentence {item.text!r}. Add one.")
    return [pairs[plain(item.text)] for item in items]


def rewrite_items(
    rewriter: Rewriter, items: Sequence[Item], strength: float | None = None, quality: bool = False
) -> list[Rewrite]:
    found: dict[int, Rewrite] = {}
    for target in {item.target for item in items}:
        rows = [row for row, item in enumerate(items) if item.target == target]
        texts, contexts = [items[row].text for row in rows], [items[row].context for row in rows]
        rewrites = rewriter.transfer(
            texts, target, context=contexts, strength=strength, quality=quality
        )
        found.update(zip(rows, rewrites, strict=True))
    return [found[row] for row in range(len(items))]


class System:
    """A model, or a prefix such that PREFIX.STYLE holds the rewrites of that style's sentences."""

    def __init__(self, path: PathLike, corpus: Corpus, to: str | None) -> None:
        self.name, self.location = str(path), Location.of(path)
        self.is_model = is_model(self.location)
        self.styles = self.targets = corpus.styles
        self.has_quality = self.learnt_all = False
        if self.is_model:
            card = read_card(self.location)[1]
            self.styles = styles = card.styles
            self.targets, self.has_quality = card.targets or styles, card.has_quality
            self.learnt_all = bool(card.settings.get("learn_all"))
            # A model that writes only some styles, or a generator, can read any other style.
            reads_any = card.targets or card.method == GENERATOR
            missing = [style for style in corpus.targets or corpus.styles if style not in styles]
            if missing and not (reads_any and {*self.targets} & {*corpus.styles}):
                raise UserError(
                    f"{path}: knows the styles {quoted(styles)}, and not the corpus's "
                    f"{quoted(missing)}. Give the --style flags that it was trained with."
                )
        elif not any(self._file(style).exists() for style in corpus.styles):
            if self.location.is_folder():
                read_card(self.location)  # says what is wrong with it as a model
            raise UserError(
                f"{path}: is no model, and there is no file {path}.{corpus.styles[0]}. Give a "
                "model, or a prefix such that PREFIX.STYLE holds the rewrites of that style."
            )
        elif len(corpus.styles) > 2 and to is None and not corpus.paired:
            raise UserError(f"{path}: say which style these files were rewritten into, with --to.")

    def _file(self, style: str) -> Location:
        return self.location.parent / f"{self.location.name}.{style}"

    def outputs(
        self, items: Sequence[Item], strength: float | None = None, quality: bool = False
    ) -> list[str]:
        if self.is_model:
            rewriter = Rewriter.load(self.location)
            return [rewrite.text for rewrite in rewrite_items(rewriter, items, strength, quality)]
        outputs = []
        for style in dict.fromkeys(item.style for item in items):
            if not self._file(style).exists():
                raise UserError(f"{self._file(style)}: is missing. Add it, or choose with --from.")
            outputs += read_outputs(self._file(style), [i for i in items if i.style == style])
        return outputs


def read_outputs(file: Location, items: Sequence[Item]) -> list[str]:
    lines = [line.strip() for line in TextFile(file)]
    while len(lines) > len(items) and not lines[-1]:
        lines.pop()
    if len(lines) != len(items):
        raise UserError(
            f"{file}: has {len(lines)} lines for {len(items)} test sentences. It needs one line "
            "for each, in their order."
        )
    if (line := _misaligned([item.text for item in items], lines)) is not None:
        raise UserError(
            f"{file}: does not seem to line up with the test sentences, from about line {line}. "
            "It needs their rewrites in their order. Check too that the styles are not swapped."
        )
    return lines


def _misaligned(sources: list[str], outputs: list[str]) -> int | None:
    """The first line of a stretch whose outputs are no closer to their sources than to others'."""
    if len(sources) < 20 or len(set(outputs)) < len(outputs) / 2:
        return None  # too few lines to tell, or a collapsed system, which gets its own warning
    ours, theirs = ([set(plain(text).split()) for text in texts] for texts in (sources, outputs))

    def overlap(rows: range, shift: int) -> float:
        pairs = [(ours[(row + shift) % len(ours)], theirs[row]) for row in rows]
        return sum(len(a & b) / max(1, len(a | b)) for a, b in pairs) / len(rows)

    for start in range(0, len(sources) - 10, _WINDOW):
        rows = range(start, min(start + _WINDOW, len(sources)))
        if max(overlap(rows, shift) for shift in _SHIFTS) > 1.5 * overlap(rows, 0) + 0.05:
            return start + 1
    everything = range(len(sources))
    chance = overlap(everything, len(sources) // 2)
    return 1 if overlap(everything, 0) < 1.25 * chance else None
