"""The field's folder layouts: a file's name gives its split, its style, or both."""

import itertools
import re
from dataclasses import dataclass, field

from raytst.corpus import sources
from raytst.corpus.columns import SPLIT_NAMES, NoStyleColumn, label_of
from raytst.corpus.pairs import holds_pairs, pair_source
from raytst.corpus.sources import Options, Source, table_source
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.lines import TextFile
from raytst.tables.table import TABLE_KINDS, kind_of

_NOT_DATA = re.compile(
    r"[._~].*|(.*[._-])?(readme|licen[sc]e|notice|changelog)([._-].*)?|thumbs\.db|desktop\.ini"
    r"|(dataset_(info|dict)s?|state)\.json|cache-.*\.arrow|[^.]*\.zip"
    r"|.*\.(md|py|sh|pdf|png|jpe?g|html|ya?ml|ipynb|log|bak)",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?:reference|ref)[._-]?\d*\.(.+?)(?:\.txt)?|test\.(.+)\.ref\d+")
_SHARD = re.compile(r"(\.data)?-\d+-of-\d+(-[0-9a-f]+)?")
_EDGE_LABEL = re.compile(r"^(?:__label__(\S+) |([\w.+-]{1,20})\t)|[\t,;|]([\w+-][\w.]{0,19})\s*$")
_FEW_FILES = 3  # more in a style's folder are a text each


@dataclass
class Layout:
    sources: list[Source] = field(default_factory=list)
    references: dict[str, list[Location]] = field(default_factory=dict)  # by label
    ignored: list[str] = field(default_factory=list)


def read_folder(folder: Location, options: Options) -> Layout:
    layout = Layout()
    files = [
        (file, *_parse(name, kind_of(file))) for name, file in _listing(folder, options, layout)
    ]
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
    named = {(split, style): file for (file, split, _), style in zip(files, styles, strict=True)}
    for (file, split, _), style in zip(files, styles, strict=True):
        labels = named.get((split, "labels")) or named.get((split, "label"))
        if (
            kind_of(file) in TABLE_KINDS
            or not style
            or options.columns
            or _has_labels(file, options)
        ):
            layout.sources += _table(file, options, split, style, files, layout)
        elif not labels:
            layout.sources.append(sources.line_source(file, options, style, split))
        elif file != labels:
            layout.sources.append(sources.labelled_source(file, labels, options, split))
    return layout


def read_table(file: Location, options: Options) -> Layout:
    is_table = kind_of(file) in TABLE_KINDS or options.columns
    if options.one_style and not (is_table or _has_labels(file, options)):
        return Layout([sources.line_source(file, options, _lone_style(file, options), "")])
    table = options.open(file, labelled=True)
    try:
        read = pair_source if holds_pairs(table, options) else table_source
        return Layout([read(table, options, "")])
    except NoStyleColumn:
        if not options.one_style:
            raise
        table = options.open(file, labelled=False)
        return Layout([table_source(table, options, "", _lone_style(file, options))])


def _lone_style(file: Location, options: Options) -> str:
    """The style of a file without labels: what --style says, or else the file's name."""
    own = label_of(file.name.partition(".")[0])
    if not options.styles and options.to and own not in map(label_of, options.to):
        raise UserError(
            f"{file}: has no labels. If its texts are examples of the wanted style, add --style "
            f"{options.to[0]}. If they are to be rewritten, name their own style with --style."
        )
    return next(iter(options.styles), own)


def _table(
    file: Location,
    options: Options,
    split: str,
    style: str,
    files: list[tuple[Location, str, list[str]]],
    layout: Layout,
) -> list[Source]:
    table = options.open(file, labelled=True)
    if holds_pairs(table, options):
        return [pair_source(table, options, split)]
    train = next((each for each, its_split, _ in files if its_split == "train"), None)
    if train and split != "train" and kind_of(train) in TABLE_KINDS and table.header:
        whole = options.open(train, labelled=True)  # a competition's test file lacks a column
        if {*table.columns} < {*whole.columns} and table_source(whole, options, "").used - {
            *table.columns
        }:
            layout.ignored.append(file.name)
            return []
    try:
        return [table_source(table, options, split)]
    except NoStyleColumn:
        if not style:
            raise
        return [table_source(options.open(file, labelled=False), options, split, style)]


def _listing(
    folder: Location, options: Options, layout: Layout, prefix: str = ""
) -> list[tuple[str, Location]]:
    """The data files, each named by its path with dots. The rest goes straight into `layout`."""
    found, inner = [], []
    children = [child for child in folder.children() if not child.name.startswith(".")]
    for child in children:
        name = prefix + child.name
        if child.is_folder() and child.name.lower() in SPLIT_NAMES:
            found += _listing(child, options, layout, f"{name}.")
        elif child.is_folder():
            inner.append(child)
        elif reference := _REFERENCE.fullmatch(name):
            layout.references.setdefault(label_of(reference[1] or reference[2]), []).append(child)
        elif _NOT_DATA.fullmatch(child.name) or re.search(r"\.ref\d+$", name):
            layout.ignored.append(name)
        else:
            found.append((name, child))
    texts = {c: [f for f in c.children() if not _NOT_DATA.fullmatch(f.name)] for c in inner}
    by_file = [
        c for c in inner if len(texts[c]) > _FEW_FILES and {*map(kind_of, texts[c])} == {"txt"}
    ]
    if len(by_file) > 1 and (prefix or not found):
        split = _parse(prefix, "")[0]
        layout.sources += [
            sources.document_source(texts[c], options, c.name, split) for c in by_file
        ]
        layout.ignored += [name for name, _ in found]
        return []
    if found or layout.sources:
        layout.ignored += [prefix + child.name for child in inner]
        return found
    inner = [child for child in inner if child.name == "data"] or inner
    return [
        e
        for c in inner
        for e in _listing(c, options, layout, prefix + f"{c.name}." * (len(inner) > 1))
    ]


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


def _has_labels(file: Location, options: Options) -> bool:
    """Whether a text file's lines start or end with one of a few labels."""
    lines = itertools.islice(filter(str.strip, TextFile(file, options.format.encoding)), 2000)
    labels = [match and match[match.lastindex or 0] for match in map(_EDGE_LABEL.search, lines)]
    return labels.count(None) <= len(labels) / 20 and 1 < len({*labels}) <= min(12, len(labels) / 2)
