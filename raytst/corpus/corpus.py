"""A corpus: labelled rows in three splits, streamed from the user's files."""

import array
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from raytst.corpus.columns import MAX_STYLES, is_missing, normal_label
from raytst.corpus.demo import demo_source
from raytst.corpus.folders import Layout, read_folder
from raytst.corpus.named import NAMED, fetch
from raytst.corpus.sources import Options, Row, table_source
from raytst.corpus.splits import hold_out, text_key
from raytst.errors import UserError, quoted
from raytst.storage import Location, PathLike

SPLITS = ("train", "dev", "test")
MIN_ROWS = 5  # of each style, to train on
_TINY = 200
_UNBALANCED = 5
_TOTALS = ("total", "totals", "grand total", "sum")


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


class Corpus:
    def __init__(
        self, path: PathLike, options: Options | None = None, by_name: bool = False
    ) -> None:
        """A path that exists wins over a corpus of that name, unless `by_name` is set."""
        self.options = options or Options()
        self.location = Location.of(path)
        self.name = str(path) if str(path) in ("demo", *NAMED) else str(self.location)
        self.layout = self._find(str(path), by_name)
        self._renames: dict[str, str] = {}
        for name, labels in self.options.styles.items():
            for label in map(normal_label, map(str, labels)):
                if self._renames.setdefault(label, name) != name:
                    raise UserError(f"--style gives the label {label!r} to two styles. Keep one.")

    def _find(self, path: str, by_name: bool) -> Layout:
        if not path:
            raise UserError("the corpus is an empty string. Give a file, a folder or a name.")
        if by_name or not self.location.exists():
            if path == "demo":
                return Layout([demo_source()])
            if path not in NAMED:
                raise UserError(
                    f"{self.location}: does not exist. Give a file, a folder, a URI, or one of "
                    f"the names {quoted(['demo', *NAMED])}."
                )
            self.location, self.options = fetch(path, self.options)
        if self.location.is_folder():
            return read_folder(self.location, self.options)
        return Layout([table_source(self.location, self.options, "")])

    @property
    def styles(self) -> list[str]:
        return list(self.summary.styles)

    @property
    def joins_columns(self) -> bool:
        return any(source.joins_columns for source in self.layout.sources)

    def style_of(self, label: str) -> str | None:
        return self._renames.get(label) if self._renames else label

    def rows(self, skipped: Counter[str] | None = None) -> Iterator[Row]:
        """Every row with its split, in the files' order."""
        held = self._held_out
        for row in self._labelled(Counter() if skipped is None else skipped):
            if row.split in ("dev", "test"):
                yield row
            else:
                split = held.get(text_key(row.text), "train") if held else "train"
                yield Row(row.text, row.style, split, row.context)

    def _labelled(self, skipped: Counter[str]) -> Iterator[Row]:
        labels: set[str] = set()
        for source in self.layout.sources:
            for row in source.rows():
                if isinstance(row, str):
                    skipped[row] += 1
                    continue
                if row.style not in labels and row.style.isdigit() and row.text.lower() in _TOTALS:
                    skipped["a spreadsheet's total"] += 1
                    continue
                if len(labels) < 10 * MAX_STYLES:
                    labels.add(row.style)
                if not self._renames and len(labels) > MAX_STYLES:
                    raise UserError(
                        f"{source.file}: has over {MAX_STYLES} styles, which is the limit. Check "
                        "--style-column, or merge labels with --style NAME=VALUE,VALUE."
                    )
                if self._lacks_style(row.style):
                    skipped["no style"] += 1
                elif (style := self.style_of(row.style)) is None:
                    skipped["label not chosen by --style"] += 1
                else:
                    yield row if style == row.style else row._replace(style=style)
        missing = [label for label in self._renames if label not in labels]
        if missing and len(labels) < 10 * MAX_STYLES:
            raise UserError(
                f"{self.name}: no row has the label {quoted(missing)} that --style names. "
                f"The labels are {quoted(sorted(labels)[:MAX_STYLES])}."
            )

    def _lacks_style(self, label: str) -> bool:
        """A "-" marks a missing label too, unless it stands opposite a "+"."""
        blank = is_missing(label) or (label == "-" and not self._has_plus)
        return blank and label not in self._renames

    @cached_property
    def _has_plus(self) -> bool:
        rows = (row for source in self.layout.sources for row in source.rows())
        return any(isinstance(row, Row) and row.style == "+" for row in rows)

    @cached_property
    def _held_out(self) -> dict[int, str]:
        given = {row.split for row in self._labelled(Counter())}
        missing = [split for split in ("dev", "test") if split not in given]
        spare = (row for row in self._labelled(Counter()) if row.split in ("", "train"))
        return hold_out(spare, missing) if missing else {}

    @cached_property
    def summary(self) -> Summary:
        skipped: Counter[str] = Counter()
        counts: Counter[tuple[str, str]] = Counter()
        keys = {split: array.array("Q") for split in SPLITS}
        content = hashlib.sha256()
        for row in self.rows(skipped):
            counts[row.style, row.split] += 1
            keys[row.split].append(text_key(row.context + row.text))
            content.update(repr(tuple(row)).encode())
        if not counts:
            reasons = "; ".join(f"{reason}: {count}" for reason, count in skipped.items())
            raise UserError(
                f"{self.name}: has no usable rows ({reasons or 'it is empty'}). "
                "Each row needs a text and a style."
            )
        train = np.unique(np.asarray(keys["train"]))
        summary = Summary(
            styles={
                style: {split: counts[style, split] for split in SPLITS}
                for style in sorted({style for style, _ in counts})
            },
            skipped=dict(skipped),
            files={source.file: source.description for source in self.layout.sources},
            made_splits=sorted(set(self._held_out.values())),
            duplicates=len(keys["train"]) - len(train),
            overlap={s: int(np.isin(np.asarray(keys[s]), train).sum()) for s in ("dev", "test")},
            fingerprint=content.hexdigest()[:12],
        )
        summary.warnings = list(self._warnings(summary))
        return summary

    def _warnings(self, summary: Summary) -> Iterator[str]:
        sizes = {style: counts["train"] for style, counts in summary.styles.items()}
        if len(sizes) < 2:
            yield f"there is only one style, {quoted(sizes)}, and training needs two or more"
        if tiny := [style for style, size in sizes.items() if size < _TINY]:
            yield f"tiny styles, with under {_TINY} training rows: {quoted(tiny)}. Add rows"
        small, large = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
        if sizes[large] > _UNBALANCED * sizes[small]:
            yield (
                f"unbalanced styles: {large!r} has {sizes[large]:,} training rows and {small!r} "
                f"{sizes[small]:,}. Rewrites into {small!r} will be weaker"
            )
        if summary.duplicates:
            yield f"{summary.duplicates:,} training rows are duplicates of others; all are kept"
        for split, count in summary.overlap.items():
            if count:
                yield f"overlap: {count:,} {split} rows are also in train, which flatters scores"
        if self.layout.ignored:
            yield f"not read, going by their names: {quoted(self.layout.ignored)}"

    def check_trainable(self) -> None:
        styles = self.summary.styles
        if len(styles) < 2:
            raise UserError(
                f"{self.name}: has only the style {quoted(styles)}, and training needs two or "
                "more. Check --style-column and --style."
            )
        for style, counts in styles.items():
            if counts["train"] < MIN_ROWS:
                raise UserError(
                    f"{self.name}: the style {style!r} has {counts['train']} training rows, and "
                    f"needs at least {MIN_ROWS} (hundreds, for useful rewrites). Add rows, or "
                    "choose the styles to keep with --style NAME=VALUE."
                )
        if not any(counts["dev"] for counts in styles.values()):
            raise UserError(f"{self.name}: has too few different texts for a dev split. Add rows.")
