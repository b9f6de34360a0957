"""A corpus's rows in a temporary file, so that the user's files are parsed only once."""

import os
import tempfile
import weakref
from collections.abc import Iterator

import pyarrow as pa

from raytst.corpus.parsing import SCHEMA
from raytst.errors import full_disk_named


class Spool:
    def __init__(self, tables: Iterator[pa.Table]) -> None:
        handle, self._path = tempfile.mkstemp(prefix="raytst-")
        weakref.finalize(self, _remove, self._path, os.getpid())
        with (
            full_disk_named(f"{tempfile.gettempdir()} (TMPDIR)"),
            open(handle, "wb") as file,
            pa.ipc.new_stream(file, SCHEMA) as sink,
        ):
            for table in tables:
                sink.write_table(table)

    def __iter__(self) -> Iterator[pa.Table]:
        with pa.OSFile(self._path) as file:
            yield from map(pa.table, pa.ipc.open_stream(file))


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        os.remove(path)
