"""The field's folder layouts: a file's name gives its split, its style, or both."""

import re
from dataclasses import dataclass, field

from raytst.corpus.columns import SPLIT_NAMES, NoStyleColumn, normal_label
from raytst.corpus.sources import Options, Source, line_source, table_source
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.reading import TABLE_KINDS, kind_of

_NOT_DATA = re.compile(
    r"[._~].*|(.*[._-])?(readme|licen[sc]e|notice|changelog)([._-].*)?|thumbs\.db|desktop\.ini"
    r"|dataset_(info|dict)s?\.json|.*\.(md|py|sh|pdf|png|jpe?g|zip|html|ya?ml|ipynb|log|bak)",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?:reference|ref)[._-]?(\d*)\.(.+?)(?:\.txt)?")


@dataclass
class Layout:
    sources: list[Source] = field(default_factory=list)
    references: dict[str, list[Location]] = field(default_factory=dict)  # by label
    ignored: list[str] = field(default_factory=list)


def read_folder(folder: Location, options: Options) -> Layout:
    layout = Layout()
    files: list[tuple[Location, str, list[str]]] = []
    for name, file in _listing(folder):
        if reference := _REFERENCE.fullmatch(name):
            layout.references.setdefault(normal_label(reference[2]), []).append(file)
        elif _NOT_DATA.fullmatch(file.name) or file.is_folder():
            layout.ignored += [] if file.name.startswith(".") else [name]
        else:
            files.append((file, *_parse(name, kind_of(file))))
    if any(split for _, split, _ in files):
        layout.ignored += [file.name for file, split, _ in files if not split]
        files = [entry for entry in files if entry[1]]
    if not files:
        raise UserError(
            f"{folder}: holds no text files. Give a table, or a folder with a file for each "
            "style, such as train.positive and train.negative."
        )

    shared = set.intersection(*(set(parts) for _, _, parts in files))
    for file, split, parts in files:
        style = "_".join(part for part in parts if part not in shared)
        if style and kind_of(file) not in TABLE_KINDS and not options.columns:
            layout.sources.append(line_source(file, style, split))
            continue
        try:
            layout.sources.append(table_source(file, options, split))
        except NoStyleColumn:
            if not style:
                raise
            layout.sources.append(table_source(file, options, split, style))
    return layout


def _listing(folder: Location) -> list[tuple[str, Location]]:
    """The files, and those in subfolders named for a split, as in train/positive.txt."""
    found = []
    for child in folder.children():
        if child.name.lower() in SPLIT_NAMES and child.is_folder():
            found += [(f"{child.name}.{file.name}", file) for file in child.children()]
        else:
            found.append((child.name, child))
    return found


def _parse(name: str, kind: str) -> tuple[str, list[str]]:
    """The split that a name states, and its other parts."""
    name = name.lower().removesuffix(".gz")
    if kind in TABLE_KINDS | {"txt", "text"}:
        name = name.removesuffix(f".{kind}")
    parts = re.split(r"[._-]", name)
    split = next((part for part in parts if part in SPLIT_NAMES), "")
    return SPLIT_NAMES.get(split, ""), [part for part in parts if part and part != split]
