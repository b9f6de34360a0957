"""A file's lines, whatever its encoding, line endings and compression."""

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, cast

import charset_normalizer

from raytst.errors import UserError
from raytst.storage import Location

MAX_LINE = 1_000_000  # characters
_CHUNK = 1 << 20
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_MIXED = "windows-1252"  # read as UTF-8 wherever it is valid as such
_ASCII = bytes(range(128))


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = bytes(error.object[error.start : error.start + 1])
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("raytst-1252", _as_windows_1252)


def check_unpacked_size(file: Location, size: int, packed: int) -> None:
    if size > max(512 << 20, 100 * packed):
        raise UserError(
            f"{file}: unpacks to over 512 MiB and over 100 times its own size, which is the "
            "limit. If it really is your text, save it uncompressed."
        )


class TextFile:
    def __init__(self, file: Location) -> None:
        self.file = file

    def __iter__(self) -> Iterator[str]:
        """Lines with their endings. Only LF and CRLF end one, or CR in a file without LF."""
        mixed = self.encoding in ("utf-8", _MIXED)
        encoding, errors = ("utf-8", "raytst-1252") if mixed else (self.encoding, "strict")
        with self._open() as raw:
            head = raw.read(1 << 16)
            raw.seek(0)
            newline = "\r" if b"\r" in head and b"\n" not in head else "\n"
            yield from numbered_lines(io.TextIOWrapper(raw, encoding, errors, newline), self.file)

    @cached_property
    def encoding(self) -> str:
        packed = self.file.info().size or 0
        with self._open() as raw:
            chunk = raw.read(_CHUNK)
            wide = _wide_encoding(chunk)
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            size, suspect = 0, b""
            while chunk:
                size += len(chunk)
                check_unpacked_size(self.file, size, packed)
                if not wide and b"\0" in chunk:
                    raise UserError(
                        f"{self.file}: is not text (it has a NUL byte at offset "
                        f"{size - len(chunk) + chunk.index(0)}). Save it as CSV in UTF-8."
                    )
                if not wide and not suspect:
                    replaced = decoder.decode(chunk, len(chunk) < _CHUNK).count("\ufffd")
                    suspect = chunk if replaced > chunk.count("\ufffd".encode()) else b""
                chunk = raw.read(_CHUNK)
        return wide or (_legacy_encoding(suspect) if suspect else "utf-8")

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise UserError(f"{self.file}: is damaged ({error}). Get it again.") from error


def numbered_lines(stream: IO[str], name: object) -> Iterator[str]:
    """A stream's lines, or an error with the number of the line that cannot be read."""
    number = 0
    try:
        while line := stream.readline(MAX_LINE + 2):
            number += 1
            if len(line) > MAX_LINE + 1:
                raise UserError(
                    f"{name}, line {number}: is over the limit of {MAX_LINE:,} characters. "
                    "Put one text on each line."
                )
            yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise UserError(
            f"{name}, after line {number}: cannot be decoded. Save it as UTF-8."
        ) from error


def bare(line: str) -> str:
    """A line without its ending."""
    return line.removesuffix("\n").removesuffix("\r")


def bare_lines(lines: Iterable[str]) -> Iterator[str]:
    return map(bare, lines)


def _wide_encoding(head: bytes) -> str | None:
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy_encoding(sample: bytes) -> str:
    """Western text has few bytes beyond ASCII. Other scripts are left to charset-normalizer."""
    high = len(sample.translate(None, _ASCII))
    invalid = sample.decode("utf-8", "replace").count("\ufffd")
    if high < len(sample) / 5 or invalid < high / 20:
        return _MIXED
    best = charset_normalizer.from_bytes(sample[: sample.rfind(b"\n") + 1 or None]).best()
    return best.encoding if best else _MIXED
