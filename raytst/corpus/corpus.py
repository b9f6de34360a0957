"""A corpus. Its files are parsed once into a spool, whose rows then get styles and splits."""

import array
import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raytst.corpus.columns import label_of
from raytst.corpus.demo import demo_file
from raytst.corpus.folders import Layout, read_file, read_folder
from raytst.corpus.named import NAMED, fetch
from raytst.corpus.pairs import UNNAMED, english, opposite_styles
from raytst.corpus.parsing import Parser, cells_in, in_turn, parts_of
from raytst.corpus.sources import Options, Row
from raytst.corpus.splits import HELD_OUT, hold_out, hold_out_pairs, missing_splits
from raytst.corpus.spool import Spool
from raytst.corpus.styles import styles_of
from raytst.errors import UserError, quoted, unknown
from raytst.storage import Location
from raytst.tables.arrow import looked_up, tally, with_column
from raytst.tables.binary import saved, unzipped

SPLITS = ("train", "dev", "test")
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
        self.parser: Parser = in_turn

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
        chosen = [style for style in possible if self._is_wanted(style)]
        return None if chosen == self.styles else chosen

    def _is_wanted(self, style: str) -> bool:
        return not self.options.to or any(style in (to, label_of(to)) for to in self.options.to)

    def references(self, style: str) -> list[Location]:
        """The files of people's rewrites of that style's test sentences."""
        found = [
            f for label, f in self.layout.references.items() if self._styles[0].get(label) == style
        ]
        return found[0] if len(found) == 1 and "test" not in self._held_out.values() else []

    def rows(self) -> Iterator[Row]:
        """Every row with its split, in the files' order."""
        return (Row(*cells) for table in self.tables() for cells in cells_in(table))

    def tables(self) -> Iterator[pa.Table]:
        """The same rows, many at a time."""
        for table in self._styled():
            made = looked_up(table["key"], self._held_out).fill_null("train")
            is_given = pc.is_in(table["split"], pa.array(HELD_OUT))
            table = with_column(table, "split", pc.if_else(is_given, table["split"], made))
            wanted = {to: to for to in tally(table["to"]) if self._is_wanted(to)}
            yield with_column(table, "to", looked_up(table["to"], wanted).fill_null(""))

    @cached_property
    def _spool(self) -> Spool:
        return Spool(self.parser(parts_of(self.layout.sources)))

    @cached_property
    def _styles(self) -> tuple[dict[str, str], Counter[str]]:
        """The style of each label, and the reasons why rows are skipped."""
        labels, skipped = Counter[str](), Counter[str]()
        for table in self._spool:
            labels.update(tally(table.filter(pc.field("skipped") == "")["style"]))
            skipped.update(tally(table.filter(pc.field("skipped") != "")["skipped"]))
        chosen = {} if self.paired else self.options.styles
        return styles_of(labels, chosen, skipped, self.name), skipped

    @cached_property
    def _opposites(self) -> dict[str, str]:
        return opposite_styles(self._spool) if self.paired else {}

    def _styled(self) -> Iterator[pa.Table]:
        for table in self._spool:
            table = table.filter(pc.field("skipped") == "")
            styles = looked_up(table["style"], self._styles[0])
            if self._opposites:
                opposite = looked_up(table["to"], self._opposites)
                styles = pc.if_else(pc.equal(styles, UNNAMED), opposite, styles)
            yield with_column(table, "style", styles).drop_null()

    @cached_property
    def _held_out(self) -> dict[int, str]:
        splits = missing_splits(self._styled())
        if self.name == "english":  # it is there to be learnt, and its model is rated on real text
            return hold_out_pairs(self._styled(), splits, most=100)
        return (hold_out_pairs if self.paired else hold_out)(self._styled(), splits)

    @cached_property
    def summary(self) -> Summary:
        skipped = self._styles[1]
        counts: Counter[tuple[str, str]] = Counter()
        pairs: Counter[tuple[str, str]] = Counter()
        keys = {split: array.array("Q") for split in SPLITS}
        content = hashlib.sha256()
        for table in self.tables():
            # The fields that a corpus does not use are left out, so its fingerprint is stable.
            rows = (c if c[6] else c[:6] if c[4] else c[:4] for c in cells_in(table))
            content.update("".join(map(repr, rows)).encode())
            for split in SPLITS:
                own = table.select(["style", "to", "whole_key"]).filter(
                    pc.equal(table["split"], split)
                )
                keys[split].frombytes(own["whole_key"].to_numpy().tobytes())
                counts.update({(style, split): n for style, n in tally(own["style"]).items()})
                pairs.update({(to, split): n for to, n in tally(own["to"]).items() if to})
        if not counts:
            reasons = "; ".join(f"{reason}: {count}" for reason, count in skipped.items())
            raise UserError(
                f"{self.name}: has no usable rows ({reasons or 'it is empty'}). "
                + f"Each row needs a text and {'its rewrite' if self.paired else 'a style'}."
            )
        sides = 2 if self.paired else 1  # rows here, for one in the file
        train = np.unique(np.asarray(keys["train"]))
        summary = Summary(
            styles={
                style: {split: counts[style, split] for split in SPLITS}
                for style in sorted({style for style, _ in counts})
            },
            skipped=dict(skipped),
            files={str(source.file): source.description for source in self.layout.sources},
            made_splits=sorted(set(self._held_out.values())),
            duplicates=(len(keys["train"]) - len(train)) // sides,
            overlap={
                split: int(np.isin(np.asarray(keys[split]), train).sum()) // sides
                for split in ("dev", "test")
            },
            fingerprint=content.hexdigest()[:12],
            pairs={to: {split: pairs[to, split] for split in SPLITS} for to, _ in sorted(pairs)},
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
