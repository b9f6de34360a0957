"""Which files make up a corpus. In a folder, a file's name gives its split, its style, or both."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from raytst.corpus.columns import SPLIT_NAMES, NoStyleColumn, label_of
from raytst.corpus.pairs import from_pairs, holds_pairs
from raytst.corpus.sources import CorpusFile, Options, from_documents, from_lines, from_table
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.reading import has_labels, side_by_side
from raytst.tables.table import TABLE_KINDS, Table, kind_of

_NOT_DATA = re.compile(
    r"[._~].*|(.*[._-])?(readme|licen[sc]e|notice|changelog)([._-].*)?|thumbs\.db|desktop\.ini"
    r"|(dataset_(info|dict)s?|state)\.json|cache-.*\.arrow|[^.]*\.zip"
    r"|.*\.(md|py|sh|pdf|png|jpe?g|html|ya?ml|ipynb|log|bak)",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?:(?:reference|ref)[._-]?\d*\.(.+?)|test\.(.+)\.ref\d+)(?:\.txt)?")
_SHARD = re.compile(r"(\.data)?-\d+-of-\d+(-[0-9a-f]+)?")
_FEW_FILES = 3  # where a style's folder has more, each file is one text


@dataclass
class Layout:
    sources: list[CorpusFile] = field(default_factory=list)
    references: dict[str, list[Location]] = field(default_factory=dict)  # by label
    ignored: list[str] = field(default_factory=list)


class _Entry(NamedTuple):
    file: Location
    split: str
    style: str


def read_folder(folder: Location, options: Options) -> Layout:
    layout = Layout()
    listed = _listing(folder, options, layout, _has_documents(folder))
    files = [(file, *_parse(name, kind_of(file))) for name, file in listed]
    if any(split for _, split, _ in files):
        layout.ignored += [file.name for file, split, _ in files if not split]
        files = [entry for entry in files if entry[1]]
    if not files and not layout.sources:
        raise UserError(
            f"{folder}: holds no text files. Give a table, or a folder with a file for each "
            "style, such as train.positive and train.negative."
        )
    styles = _styles([parts for _, _, parts in files])
    if options.one_style and not any(styles):
        styles = [next(iter(options.styles), "_".join(parts)) for _, _, parts in files]
    entries = [_Entry(f, split, style) for (f, split, _), style in zip(files, styles, strict=True)]
    read: dict[_Entry, CorpusFile] = {}
    firsts: dict[tuple[str, ...], Table] = {}
    train_columns, needed = set[str](), frozenset[str]()
    for entry in sorted(entries, key=lambda entry: entry.split != "train"):
        file, split, style = entry
        beside = {e.style: e.file for e in entries if e.split == split}
        labels = beside.get("labels") or beside.get("label")
        sides = [label_of(side) for side in options.pair_columns]
        if kind_of(file) not in TABLE_KINDS and sides and {*sides} <= {*beside}:
            if style == sides[0]:
                table = side_by_side({side: beside[side] for side in sides}, options.format)
                read[entry] = from_pairs(table, options, split)
            layout.ignored += [] if style in sides else [file.name]
        elif not style or _is_table(file, options):
            table = options.open(file, labelled=True)
            # A competition's test file has the columns of its training file, but for the labels.
            if split != "train" and {*table.columns} < train_columns and needed - {*table.columns}:
                layout.ignored.append(file.name)
                continue
            if table.schema:  # one sample serves all of a split's Parquet files that are alike
                table.sampled_from = firsts.setdefault((split, *table.columns), table)
            source = _with_labels(table, options, split, required=not style)
            read[entry] = source or _without_labels(table, options, split, style)
            if split == "train":
                train_columns, needed = {*table.columns}, read[entry].used
        elif not labels:
            read[entry] = from_lines(options.text_file(file), style, split)
        elif file != labels:
            table = side_by_side({"text": file, "label": labels}, options.format)
            read[entry] = from_table(table, options, split)
    layout.sources += [read[entry] for entry in entries if entry in read]
    return layout


def read_file(file: Location, options: Options) -> Layout:
    if options.one_style and not _is_table(file, options):
        return Layout([from_lines(options.text_file(file), _lone_style(file, options), "")])
    table = options.open(file, labelled=True)
    source = _with_labels(table, options, "", required=not options.one_style)
    return Layout([source or _without_labels(table, options, "", _lone_style(file, options))])


def _is_table(file: Location, options: Options) -> bool:
    return bool(
        kind_of(file) in TABLE_KINDS or options.columns or has_labels(options.text_file(file))
    )


def _with_labels(table: Table, options: Options, split: str, required: bool) -> CorpusFile | None:
    """None if no column holds the style, and none is `required` to."""
    if table.unlabelled and not (required or table.header or options.style_column or options.pairs):
        # In one column of prose, such as "Well, it was fine", a space follows every comma.
        lines = "".join(cells[0] for cells in table.unlabelled.head)
        if lines.count(table.delimiter) == lines.count(f"{table.delimiter} "):
            return None
    try:
        return (from_pairs if holds_pairs(table, options) else from_table)(table, options, split)
    except NoStyleColumn:
        if required:
            raise
        return None


def _without_labels(table: Table, options: Options, split: str, style: str) -> CorpusFile:
    return from_table(table.unlabelled or table, options, split, style)


def _lone_style(file: Location, options: Options) -> str:
    """The style of a file without labels: what --style says, or else the file's name."""
    own = label_of(file.name.partition(".")[0])
    if not options.styles and options.to and own not in map(label_of, options.to):
        raise UserError(
            f"{file}: has no labels. If its texts are examples of the wanted style, add --style "
            f"{options.to[0]}. If they are to be rewritten, name their own style with --style."
        )
    return next(iter(options.styles), own)


def _documents(folder: Location) -> list[Location]:
    """A folder's data files, if they are all .txt files whose names state no split."""
    files = [file for file in folder.children() if not _NOT_DATA.fullmatch(file.name)]
    return files if all(kind_of(f) == "txt" and not _parse(f.name, "")[0] for f in files) else []


def _has_documents(folder: Location) -> bool:
    """Whether some style's folder, here or in a split's folder, has a file for each text."""
    return any(
        _has_documents(child)
        if child.name.lower() in SPLIT_NAMES
        else len(_documents(child)) > _FEW_FILES
        for child in folder.children()
        if child.is_folder()
    )


def _listing(
    folder: Location, options: Options, layout: Layout, by_file: bool, prefix: str = ""
) -> list[tuple[str, Location]]:
    """The data files, each named by its path with dots. The rest goes straight into `layout`."""
    found, inner = [], []
    children = [child for child in folder.children() if not child.name.startswith(".")]
    for child in children:
        name = prefix + child.name
        if child.is_folder() and child.name.lower() in SPLIT_NAMES:
            found += _listing(child, options, layout, by_file, f"{name}.")
        elif child.is_folder():
            inner.append(child)
        elif reference := _REFERENCE.fullmatch(name):
            layout.references.setdefault(label_of(reference[1] or reference[2]), []).append(child)
        elif _NOT_DATA.fullmatch(child.name) or re.search(r"\.ref\d+(\.txt)?$", name):
            layout.ignored.append(name)
        else:
            found.append((name, child))
    texts = {child.name: files for child in inner if by_file and (files := _documents(child))}
    split = _parse(prefix, "")[0]
    if len(texts) >= (1 if split else 2) and (prefix or not found):
        layout.sources += [from_documents(texts[style], options, style, split) for style in texts]
        layout.ignored += [prefix + child.name for child in inner if child.name not in texts]
        layout.ignored += [name for name, _ in found]
        return []
    if found or layout.sources:
        layout.ignored += [prefix + child.name for child in inner]
        return found
    inner = [child for child in inner if child.name == "data"] or inner
    for child in inner:
        named = prefix + (f"{child.name}." if len(inner) > 1 else "")
        found += _listing(child, options, layout, _has_documents(child), named)
    return found


def _parse(name: str, kind: str) -> tuple[str, list[str]]:
    """The split that a name states, and its other parts."""
    name = _SHARD.sub("", name.lower().removesuffix(".gz").removesuffix(".zip"))
    if kind in TABLE_KINDS | {"txt", "text"}:
        name = name.removesuffix(f".{kind}")
    parts = re.split(r"[._-]", name)
    split = next((part for part in parts if part in SPLIT_NAMES), "")
    return SPLIT_NAMES.get(split, ""), [part for part in parts if part and part != split]


def _styles(names: list[list[str]]) -> list[str]:
    """What differs among the names. In `toxic` and `non-toxic`, the shared word belongs to both."""
    shared = set.intersection(*map(set, names)) if names else set()
    styles = ["_".join(part for part in parts if part not in shared) for parts in names]
    if shared and any(styles) and not all(styles):
        shared.remove(names[styles.index("")][-1])
        return ["-".join(part for part in parts if part not in shared) for parts in names]
    return styles
