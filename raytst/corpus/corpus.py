"""A corpus. Its files are parsed once into a spool, whose rows then get styles and splits."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raytst.corpus import splits
from raytst.corpus.columns import label_of
from raytst.corpus.counts import added, count_labels, count_rows, totals
from raytst.corpus.demo import demo_file
from raytst.corpus.folders import Layout, read_file, read_folder
from raytst.corpus.named import NAMED, fetch
from raytst.corpus.pairs import UNNAMED, english, opposite_styles, unnamed_keys
from raytst.corpus.parsing import Part, cells_in, parts_of
from raytst.corpus.sources import Options, Row
from raytst.corpus.splits import HELD_OUT
from raytst.corpus.spool import Each, FileSpool, Merged, Spool
from raytst.corpus.styles import styles_of
from raytst.errors import UserError, quoted, unknown
from raytst.storage import Location
from raytst.tables.arrow import looked_up, tally, with_column
from raytst.tables.binary import saved, unzipped

SPLITS = ("train", *HELD_OUT)
NAMES = ("demo", "english", *NAMED)
MIN_ROWS = 5  # of each style, to train on
_TINY = 200
_UNBALANCED = 5


@dataclass
class Summary:
    """What was understood. `raytst inspect` prints it."""

    styles: dict[str, dict[str, int]]
    skipped: dict[str, int]
    files: dict[str, str]
    made_splits: list[str]
    duplicates: int
    overlap: dict[str, int]  # dev and test rows whose text is also in train
    fingerprint: str
    warnings: list[str] = field(default_factory=list)
    pairs: dict[str, dict[str, int]] = field(default_factory=dict)  # by target, then split

    @property
    def training_rows(self) -> int:
        return sum(counts["train"] for counts in self.styles.values())


@dataclass(frozen=True)
class _Assigner:
    """Gives parsed rows their styles and splits, and drops those that are skipped."""

    styles: Mapping[str, str]  # by label
    opposites: Mapping[str, str]  # the style of unnamed sources, by their target
    wanted: Sequence[str]  # what --to names
    held_out: Mapping[int, str]  # the split, by the text's key

    def __call__(self, table: pa.Table) -> pa.Table:
        table = table.filter(pc.field("skipped") == "")
        styles = looked_up(table["style"], self.styles)
        if self.opposites:
            opposite = looked_up(table["to"], self.opposites)
            styles = pc.if_else(pc.equal(styles, UNNAMED), opposite, styles)
        table = with_column(table, "style", styles).drop_null()
        made = looked_up(table["key"], self.held_out).fill_null("train")
        is_given = pc.is_in(table["split"], pa.array(HELD_OUT))
        table = with_column(table, "split", pc.if_else(is_given, table["split"], made))
        wanted = {to: to for to in tally(table["to"]) if _is_wanted(to, self.wanted)}
        return with_column(table, "to", looked_up(table["to"], wanted).fill_null(""))

    def before(self, function: Callable[[pa.Table], Each]) -> Callable[[pa.Table], Each]:
        return lambda table: function(self(table))


def _is_wanted(style: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(style in (to, label_of(to)) for to in wanted)


class Corpus:
    def __init__(self, path: Any, options: Options | None = None, by_name: bool = False) -> None:
        """`path` may be a table in memory. One that exists wins over a name, unless `by_name`."""
        self.options, in_memory = options or Options(), not isinstance(path, str | os.PathLike)
        self.location = saved(path) if in_memory else Location.of(path)
        given = self.location.name if in_memory else os.fspath(path)
        self.name = given if in_memory or given in NAMES else str(self.location)
        if given == "english" and not by_name and self.location.exists():
            self.name = "./english"  # only the package's own corpus is called "english"
        self.layout = self._find(given, by_name)
        self.parser: Callable[[Sequence[Part]], Spool] = FileSpool

    def _find(self, path: str, by_name: bool) -> Layout:
        if not path:
            raise UserError("the corpus is an empty string. Give a file, a folder or a name.")
        if by_name or not self.location.exists():
            if path == "demo":
                return Layout([demo_file()])
            if path == "english":
                return Layout([english(self.options)])
            if path not in NAMED:
                raise UserError(
                    f"{self.location}: does not exist. Give a file, a folder, a URI, or one of "
                    f"the names {quoted(NAMES)}."
                )
            self.location, self.options = fetch(path, self.options)
        if (location := unzipped(self.location)).is_folder():
            return read_folder(location, self.options)
        return read_file(location, self.options)

    @property
    def styles(self) -> list[str]:
        return list(self.summary.styles)

    @property
    def joins_columns(self) -> bool:
        return any(source.joins_columns for source in self.layout.sources)

    @property
    def paired(self) -> bool:
        return any(source.paired for source in self.layout.sources)

    @property
    def unnamed_sources(self) -> bool:
        """Whether some pairs do not state their source's style, as in a review sheet."""
        return self.paired and UNNAMED in self._styles[0]

    @property
    def targets(self) -> list[str] | None:
        """The styles that a model of this corpus may write, where that is not all of them."""
        possible = list(self.summary.pairs) if self.paired else self.styles
        for style in self.options.to:
            if style not in self.styles and label_of(style) not in self.styles:
                raise UserError(
                    f"{self.name}: --to names an {unknown('style', style, self.styles)}"
                )
            if style not in possible and label_of(style) not in possible:
                raise UserError(f"{self.name}: no pair rewrites into {style!r}. Check --to.")
        chosen = [style for style in possible if _is_wanted(style, self.options.to)]
        return None if chosen == self.styles else chosen

    def references(self, style: str) -> list[Location]:
        """The files of people's rewrites of that style's test sentences."""
        found = [
            f for label, f in self.layout.references.items() if self._styles[0].get(label) == style
        ]
        is_made = "test" in self._assigner.held_out.values()
        return found[0] if len(found) == 1 and not is_made else []

    def rows(self) -> Iterator[Row]:
        """Every row with its split, in the files' order."""
        tables = map(self._assigner, self._spool)
        return (Row(*cells) for table in tables for cells in cells_in(table))

    def map_reduce(
        self, each: Callable[[pa.Table], Each], merge: Callable[[Iterator[Each]], Merged]
    ) -> Merged:
        """Apply `each` to tables of the same rows, and `merge` the results in the files' order.

        Where the rows are on a cluster, both run there, and only the last result comes back.
        """
        return self._spool.map_reduce(self._assigner.before(each), merge)

    def first_training_rows(self, count: int, only_sources: bool = False) -> list[Row]:
        """`only_sources` keeps the sides of pairs whose rewrite is to be learnt."""

        def first(table: pa.Table) -> list[tuple[str, ...]]:
            table = table.filter(pc.field("to") != "") if only_sources else table
            return list(cells_in(table.filter(pc.field("split") == "train")[:count]))

        def joined(lists: Iterator[list[tuple[str, ...]]]) -> list[Row]:
            return [Row(*c) for c in itertools.islice(itertools.chain.from_iterable(lists), count)]

        return self.map_reduce(first, joined)

    @cached_property
    def _spool(self) -> Spool:
        return self.parser(parts_of(self.layout.sources))

    @cached_property
    def _styles(self) -> tuple[dict[str, str], Counter[str]]:
        """The style of each label, and the reasons why rows are skipped."""
        found = self._spool.map_reduce(count_labels, added).items()
        labels = Counter({label: count for (label, reason), count in found if not reason})
        skipped = Counter({reason: count for (_, reason), count in found if reason})
        chosen = {} if self.paired else self.options.styles
        return styles_of(labels, chosen, skipped, self.name), skipped

    @cached_property
    def _assigner(self) -> _Assigner:
        spool = self._spool
        opposites = spool.map_reduce(unnamed_keys, opposite_styles) if self.unnamed_sources else {}
        given = _Assigner(self._styles[0], opposites, self.options.to, held_out={})
        if not (missing := spool.map_reduce(given.before(splits.splits_in), splits.missing_splits)):
            return given
        if self.paired:
            # `english` is there to be learnt, and its model is rated on real text.
            most = 100 if self.name == "english" else splits.MOST
            of_pairs = partial(splits.hold_out_pairs, splits=missing, most=most)
            held_out = spool.map_reduce(given.before(splits.linked_keys), of_pairs)
        else:
            of_texts = partial(splits.hold_out, splits=missing)
            held_out = spool.map_reduce(given.before(splits.smallest_keys), of_texts)
        return replace(given, held_out=held_out)

    @cached_property
    def summary(self) -> Summary:
        skipped, found = self._styles[1], self.map_reduce(count_rows, totals)
        if not found.styles:
            reasons = "; ".join(f"{reason}: {count}" for reason, count in skipped.items())
            raise UserError(
                f"{self.name}: has no usable rows ({reasons or 'it is empty'}). "
                + f"Each row needs a text and {'its rewrite' if self.paired else 'a style'}."
            )
        sides = 2 if self.paired else 1  # rows here, for one in the file
        styles, pairs = (
            {name: {split: each[name, split] for split in SPLITS} for name, _ in sorted(each)}
            for each in (found.styles, found.pairs)
        )
        summary = Summary(
            styles=styles,
            skipped=dict(skipped),
            files={str(source.file): source.description for source in self.layout.sources},
            made_splits=sorted(set(self._assigner.held_out.values())),
            duplicates=found.duplicates // sides,
            overlap={split: count // sides for split, count in found.overlap.items()},
            fingerprint=found.fingerprint,
            pairs=pairs,
        )
        summary.warnings = list(self._warnings(summary))
        return summary

    def _warnings(self, summary: Summary) -> Iterator[str]:
        sizes = {style: counts["train"] for style, counts in summary.styles.items()}
        if len(sizes) < 2:
            yield f"there is only one style, {quoted(sizes)}, and training needs two or more"
        # A generator that goes on from a model learns from a few pairs.
        if not self.paired and (tiny := [style for style in sizes if sizes[style] < _TINY]):
            yield f"tiny styles, with under {_TINY} training rows: {quoted(tiny)}. Add rows"
        written = [s for s in sizes if s in summary.pairs] or list(sizes)  # not the sources
        small, large = min(written, key=sizes.__getitem__), max(written, key=sizes.__getitem__)
        if sizes[large] > _UNBALANCED * sizes[small]:
            yield (
                f"unbalanced styles: {large!r} has {sizes[large]:,} training rows and {small!r} "
                f"{sizes[small]:,}. Rewrites into {small!r} may be weaker"
            )
        if summary.duplicates:
            yield f"{summary.duplicates:,} training rows are duplicates of others; all are kept"
        for split, count in summary.overlap.items():
            if count:
                yield f"overlap: {count:,} {split} rows are also in train, which flatters scores"
        used = {file for style in sizes for file in self.references(style)}
        if unused := [
            f.name for fs in self.layout.references.values() for f in fs if f not in used
        ]:
            yield f"these references match no style's test file, and are not used: {quoted(unused)}"
        if not self.paired and sizes.keys() in ({"src", "tgt"}, {"source", "target"}):
            yield f"if these files are pairs, line by line, add --pairs {','.join(sizes)}"
        if self.layout.ignored:
            yield f"not read, going by their names or columns: {quoted(self.layout.ignored)}"

    def check_trainable(self, known: Collection[str] = ()) -> None:
        """One pair is enough for a style that is `known` to the model that training starts from."""
        styles = self.summary.styles
        if len(styles) < 2:
            raise UserError(
                f"{self.name}: has only the style {quoted(styles)}, and training needs two or "
                "more. Check --style-column and --style."
            )
        for style, counts in styles.items():
            least = 1 if self.paired and known and style in (*known, UNNAMED) else MIN_ROWS
            if counts["train"] < least:
                cure = "choose the styles to keep with --style NAME=VALUE"
                raise UserError(
                    f"{self.name}: the style {style!r} has {counts['train']} training rows, and "
                    f"needs at least {least}. Add rows, or "
                    f"{'remove those of that style' if self.paired else cure}."
                )
        if not any(counts["dev"] for counts in styles.values()):
            raise UserError(f"{self.name}: has too few different texts for a dev split. Add rows.")

    def check_targets(self) -> None:
        for style in self.targets or ():
            if self.paired and not self.summary.pairs[style]["train"]:
                raise UserError(f"{self.name}: no training pair rewrites into {style!r}. Add some.")
        wanted = self.targets or self.summary.pairs
        if self.paired and not any(self.summary.pairs[style]["dev"] for style in wanted):
            raise UserError(
                f"{self.name}: has too few pairs into {quoted(wanted)} for dev. Add some."
            )
