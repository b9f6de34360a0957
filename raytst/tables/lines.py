"""A file's lines, whatever its encoding, line endings and compression."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import IO, cast

from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables.table import MAX_LINE, too_long

_START = 16_384  # bytes that the encoding is guessed from, which is as many as chardet weighs
_UNDECODED = re.compile("[\udc80-\udcff]")


def unpacked_limit(file: Location) -> int:
    return max(512 << 20, 100 * (file.info().size or 0))


def unpacks_too_large(file: Location) -> UserError:
    return UserError(
        f"{file}: unpacks to over 512 MiB and over 100 times its own size, which is the limit. "
        "If it really is your text, save it uncompressed."
    )


def guess_encoding(start: bytes) -> str:
    import chardet

    found = chardet.detect(start, encoding_era=chardet.EncodingEra.MODERN_WEB)
    encoding = (found["encoding"] or "utf-8").lower()
    return "utf-8" if encoding == "ascii" else encoding  # ASCII so far, but more may follow


class TextFile:
    def __init__(self, file: Location, encoding: str | None = None) -> None:
        self.file = file
        with self._open() as raw:
            start, limit = raw.read(_START), unpacked_limit(file)
            if isinstance(raw, gzip.GzipFile) and raw.seek(limit) == limit:
                raise unpacks_too_large(file)
        self.encoding = encoding or guess_encoding(start)
        self._newline = "\r" if b"\r" in start and b"\n" not in start else "\n"

    def __iter__(self) -> Iterator[str]:
        return self.lines()

    def lines(self, limit: int = MAX_LINE) -> Iterator[str]:
        with self._open() as raw:
            yield from decoded_lines(raw, self.encoding, self.file, self._newline, limit)

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise UserError(f"{self.file}: is damaged ({error}). Get it again.") from error


def decoded_lines(
    raw: IO[bytes], encoding: str, name: object, newline: str = "\n", limit: int = MAX_LINE
) -> Iterator[str]:
    """Lines with their endings."""
    number = 1
    try:
        stream = io.TextIOWrapper(raw, encoding, "surrogateescape", newline)
        while line := stream.readline(limit + 2):
            if len(line) > limit + 1:
                raise too_long(f"{name}, line {number}")
            if "\0" in line:
                raise UserError(f"{name}, line {number}: is not text. Save it as CSV in UTF-8.")
            if not line.isascii() and _UNDECODED.search(line):
                raise UnicodeError
            yield line.removeprefix("\ufeff")
            number += 1
    except UnicodeError:
        raise UserError(
            f"{name}, line {number}: is not valid {encoding}. Save the file as UTF-8, or name its "
            "encoding, for example: --encoding cp1252"
        ) from None
    except LookupError:
        raise UserError(f"unknown encoding {encoding!r}. Name one such as cp1250.") from None


def bare(line: str) -> str:
    """A line without its ending."""
    return line.removesuffix("\n").removesuffix("\r")
