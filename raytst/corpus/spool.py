"""A corpus's rows in a temporary file, so that the user's files are parsed only once."""

import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator

import pyarrow as pa

from raytst.corpus.sources import Row
from raytst.corpus.splits import text_key
from raytst.errors import full_disk_named

_ROWS, _CHARACTERS = 10_000, 4_000_000  # of a batch, at most
_SCHEMA = pa.schema(dict.fromkeys(Row._fields, pa.string()) | {"key": pa.uint64()})


class Spool:
    def __init__(self, rows: Iterator[Row]) -> None:
        handle, self._path = tempfile.mkstemp(prefix="raytst-")
        weakref.finalize(self, _remove, self._path, os.getpid())
        with (
            full_disk_named(f"{tempfile.gettempdir()} (TMPDIR)"),
            open(handle, "wb") as file,
            pa.ipc.new_stream(file, _SCHEMA) as sink,
        ):
            while batch := list(_batch(rows)):
                columns = [*zip(*batch, strict=True), [text_key(row.text) for row in batch]]
                sink.write_batch(pa.record_batch(columns, _SCHEMA))

    def __iter__(self) -> Iterator[tuple[Row, int]]:
        """Each row, with its text's key."""
        with pa.OSFile(self._path) as file:
            for batch in pa.ipc.open_stream(file):
                *columns, keys = (column.to_numpy(False).tolist() for column in batch)
                yield from zip(map(Row, *columns), keys, strict=True)


def _batch(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for row in itertools.islice(rows, _ROWS):
        yield row
        if (size := size + len(row.text) + len(row.context)) > _CHARACTERS:
            return


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        os.remove(path)
