"""Parquet, Arrow and zip files, and tables that are already in memory."""

import atexit
import contextlib
import itertools
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.lines import unpacked_limit, unpacks_too_large
from raytst.tables.table import NumberedRows, Table

PART_ROWS = 100_000
# To find the style's column, so many rows are drawn from row groups that hold about so many.
DRAWN_ROWS, DRAWN_FROM = 20_000, 1_000_000


def arrow_table(file: Location, magic: bytes) -> Table:
    def batches(groups: list[int] | None = None) -> Iterator[Any]:
        """The schema comes first."""
        try:
            with file.open() as raw:
                if magic == b"PAR1":
                    parquet = pq.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20)
                    yield parquet.schema_arrow
                    yield from parquet.iter_batches(512, groups)
                else:
                    raw.seek(8 if magic == b"ARRO" else 0)  # past a file's mark, it is a stream
                    stream = pa.ipc.open_stream(raw)
                    yield from itertools.chain([stream.schema], stream)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise UserError(f"{file}: is damaged ({error}). Export it again.") from error

    def rows(number: int = 1, groups: list[int] | None = None, share: float = 1) -> NumberedRows:
        chance = np.random.default_rng(0)
        for batch in itertools.islice(batches(groups), 1, None):
            batch = batch.filter(chance.random(len(batch)) < share) if share < 1 else batch
            columns = (column.to_pylist() for column in batch)
            yield from enumerate(map(list, zip(*columns, strict=True)), number)
            number += len(batch)

    schema = next(batches())
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {}).items()
    names = {name: f["names"] for name, f in features if isinstance(f, dict) and "names" in f}
    table = Table(file, "parquet", schema.names, rows, schema=schema, class_names=names)
    if magic == b"PAR1":
        with file.open() as raw:
            metadata = pq.read_metadata(raw)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        table.parts = [partial(rows, *part) for part in _parts(sizes).items()]
        if (total := sum(sizes)) > DRAWN_ROWS:
            count = min(len(sizes), max(2, len(sizes) * DRAWN_FROM // total))
            spread = np.linspace(0, len(sizes) - 1, count).round().astype(int).tolist()
            share = DRAWN_ROWS / max(1, sum(sizes[group] for group in spread))
            table.scattered = partial(rows, 1, spread, share)
    return table


def _parts(sizes: list[int]) -> dict[int, list[int]]:
    """A Parquet file's row groups, with small ones together, by the number of their first row."""
    found: dict[int, list[int]] = {}
    first = number = 1
    for group, size in enumerate(sizes):
        first = number if number - first >= PART_ROWS else first
        found.setdefault(first, []).append(group)
        number += size
    return found


def unzipped(file: Location) -> Location:
    """A zip's only file, or else a folder of its files. Anything else is returned as it is."""
    if not file.name.lower().endswith(".zip") or file.is_folder():
        return file
    with opened_zip(file, "cannot be unpacked ({}). Get it again, or unpack it first.") as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        archive.extractall(folder := _scratch(file.name), names)
    children = Location.of(folder).children()
    return children[0] if len(children) == 1 else Location.of(folder)


def saved(data: Any) -> Location:
    """A DataFrame, an Arrow table, a Hugging Face or a Ray dataset, as temporary Parquet."""
    kind, path = type(data).__name__, _scratch(type(data).__name__)
    if isinstance(data, Mapping) and all(hasattr(part, "to_parquet") for part in data.values()):
        os.mkdir(path)
        for split, part in data.items():
            shutil.move(saved(part).uri, f"{path}/{split}.parquet")
        return Location.of(path)
    if hasattr(data, "iter_batches"):  # Ray's
        parts = data.iter_batches(batch_size=None, batch_format="pyarrow")
        data = pa.concat_tables(parts, promote_options="permissive")
    elif hasattr(data, "features"):  # Hugging Face's, whose schema has its class names
        data = data.with_format("arrow")[:].cast(data.features.arrow_schema)
    elif hasattr(data, "select_dtypes"):  # a column of pandas' may mix strings and numbers
        mixed = [c for c in data if data[c].dtype == object and not data[c].map(_is_nested).any()]
        data = pa.Table.from_pandas(data.astype(dict.fromkeys(mixed, "string")), None, False)
    try:
        pq.write_table(data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data), path)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise UserError(f"this {kind} is no corpus ({error}). Give a path, or a table.") from None
    return Location.of(path)


def _is_nested(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


@contextlib.contextmanager
def opened_zip(file: Location, fault: str) -> Iterator[zipfile.ZipFile]:
    """Any error in the block is told as `fault`: zip and XML parsers raise many kinds."""
    try:
        with file.open() as raw, zipfile.ZipFile(raw) as archive:
            if sum(member.file_size for member in archive.infolist()) > unpacked_limit(file):
                raise unpacks_too_large(file)
            yield archive
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{file}: {fault.format(error)}") from None


def _scratch(name: str) -> str:
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="raytst-"), True)
    return os.path.join(folder, name)
