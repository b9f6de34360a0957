"""A file's lines, whatever its encoding, line endings and compression."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import IO, cast

import chardet

from raytst.errors import UserError
from raytst.storage import Location

MAX_LINE = 1_000_000  # characters, of a line and of a cell
_CHUNK, _SAMPLE = 1 << 20, 1 << 16  # bytes
_DRAWN_OUT = re.compile(rb"([\x80-\xff]{2})\1{3,}")  # one letter, which would outvote the rest
_UNDECODED = re.compile("[\udc80-\udcff]")


def check_unpacked_size(file: Location, size: int, packed: int) -> None:
    if size > max(512 << 20, 100 * packed):
        raise UserError(
            f"{file}: unpacks to over 512 MiB and over 100 times its own size, which is the "
            "limit. If it really is your text, save it uncompressed."
        )


def too_long(place: str) -> UserError:
    return UserError(f"{place}: is over the limit of {MAX_LINE:,} characters. Split that text.")


def guess_encoding(sample: bytes) -> str:
    era = chardet.EncodingEra.MODERN_WEB  # DOS and Mac code pages would win on a few accents
    found = chardet.detect(sample, encoding_era=era, max_bytes=_SAMPLE, prefer_superset=True)
    return (found["encoding"] or "utf-8").lower()


def telling(chunk: bytes) -> bytes:
    """The lines that can tell one encoding from another. UTF-16 has no lines of bytes."""
    if b"\0" in chunk:
        return chunk
    lines = [] if chunk.isascii() else [x for x in chunk.splitlines(True) if not x.isascii()]
    return _DRAWN_OUT.sub(rb"\1", b"".join(lines))


class TextFile:
    def __init__(self, file: Location, encoding: str | None = None) -> None:
        self.file, self._given = file, encoding

    def __iter__(self) -> Iterator[str]:
        with self._open() as raw:
            head = raw.read(_SAMPLE)
            raw.seek(0)
            yield from decoded_lines(raw, self.encoding, self.file, head)

    @cached_property
    def encoding(self) -> str:
        sample, size, packed = b"", 0, self.file.info().size or 0
        with self._open() as raw:
            while chunk := raw.read(_CHUNK) + raw.readline(_CHUNK):
                check_unpacked_size(self.file, size := size + len(chunk), packed)
                sample += telling(chunk) if len(sample) < _SAMPLE else b""
        return self._given or guess_encoding(sample)

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise UserError(f"{self.file}: is damaged ({error}). Get it again.") from error


def decoded_lines(raw: IO[bytes], encoding: str, name: object, head: bytes) -> Iterator[str]:
    """Lines with their endings. Only LF and CRLF end one, or CR where the `head` has no LF."""
    number, newline = 1, "\r" if b"\r" in head and b"\n" not in head else "\n"
    try:
        stream = io.TextIOWrapper(raw, encoding, "surrogateescape", newline)
        while line := stream.readline(MAX_LINE + 2):
            if len(line) > MAX_LINE + 1:
                raise too_long(f"{name}, line {number}")
            if "\0" in line:
                raise UserError(f"{name}, line {number}: is not text. Save it as CSV in UTF-8.")
            if not line.isascii() and _UNDECODED.search(line):
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line
            number += 1
    except UnicodeError:
        raise UserError(
            f"{name}, line {number}: is not valid {encoding}. Name the encoding with --encoding, "
            "or save the file as UTF-8."
        ) from None
    except LookupError:
        raise UserError(
            f"unknown encoding {encoding!r}. Name one such as utf-8 or cp1250."
        ) from None


def bare(line: str) -> str:
    """A line without its ending."""
    return line.removesuffix("\n").removesuffix("\r")
