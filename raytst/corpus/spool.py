"""Where a corpus's parsed rows are kept, so that the user's files are parsed only once."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from raytst.corpus.parsing import SCHEMA, Part
from raytst.errors import full_disk_named

Each = TypeVar("Each")
Merged = TypeVar("Merged")


class Spool(Protocol):
    """Tables of parsed rows, in the files' order. `cluster/parsing.py` keeps them on Ray."""

    def __iter__(self) -> Iterator[pa.Table]: ...

    def map_reduce(
        self, each: Callable[[pa.Table], Each], merge: Callable[[Iterator[Each]], Merged]
    ) -> Merged:
        """`merge(map(each, self))`. Both functions may be sent to other machines."""


class FileSpool:
    """Parsed by this process into a temporary file."""

    def __init__(self, parts: Sequence[Part]) -> None:
        handle, self._path = tempfile.mkstemp(prefix="raytst-")
        weakref.finalize(self, _remove, self._path, os.getpid())
        with (
            full_disk_named(f"{tempfile.gettempdir()} (TMPDIR)"),
            open(handle, "wb") as file,
            pa.ipc.new_stream(file, SCHEMA) as sink,
        ):
            for part in parts:
                for table in part.tables():
                    sink.write_table(table)

    def __iter__(self) -> Iterator[pa.Table]:
        with pa.OSFile(self._path) as file:
            yield from map(pa.table, pa.ipc.open_stream(file))

    def map_reduce(
        self, each: Callable[[pa.Table], Each], merge: Callable[[Iterator[Each]], Merged]
    ) -> Merged:
        return merge(map(each, self))


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        os.remove(path)
