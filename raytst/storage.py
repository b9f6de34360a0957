"""Files on a local disk or behind a URI, written so that nobody ever sees half of one."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from pyarrow import fs

from raytst.errors import UserError, full_disk_named

PathLike = str | os.PathLike[str]
_LARGEST_COPY = 5 * 10**9  # bytes that S3 can move in one request


@dataclass(frozen=True, order=True)
class Location:
    """An absolute local path, or a URI that pyarrow can open."""

    uri: str

    @classmethod
    def of(cls, path: "PathLike | Location") -> "Location":
        if isinstance(path, Location):
            return path
        text = os.fspath(path).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        with contextlib.suppress(ValueError, OSError):
            return str(Path(self.uri).relative_to(Path.cwd()))
        return self.uri.partition("?")[0] if self.is_remote else self.uri

    def __truediv__(self, name: str) -> "Location":
        if not self.is_remote:
            return Location(os.path.join(self.uri, name))
        base, mark, query = self.uri.partition("?")
        return Location(f"{base}/{name}{mark}{query}")

    @property
    def is_remote(self) -> bool:
        return "://" in self.uri

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> "Location":
        if not self.is_remote:
            return Location(os.path.dirname(self.uri))
        base, mark, query = self.uri.partition("?")
        return Location(base.rpartition("/")[0] + mark + query)

    @property
    def path(self) -> str:
        """The path as `filesystem` knows it."""
        return self.uri.partition("://")[2].partition("?")[0] if self.is_remote else self.uri

    @property
    def filesystem(self) -> fs.FileSystem:
        if not self.is_remote:
            return fs.LocalFileSystem()
        scheme = self.uri.partition("://")[0]
        return _filesystem(f"{scheme}://{self.path.partition('/')[0]}", self.uri.partition("?")[2])

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except OSError as error:
            raise UserError(f"{self}: cannot be reached ({error}). Check the path.") from error

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self) -> list["Location"]:
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(self / info.base_name for info in found)

    def open(self) -> BinaryIO:
        try:
            if self.is_remote:
                return io.BufferedReader(self.filesystem.open_input_file(self.path), 1 << 20)
            return open(self.uri, "rb")
        except OSError as error:
            reason = error.strerror or error
            raise UserError(f"{self}: cannot be read ({reason}). Check the path.") from error

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{self}: is damaged ({error}). Restore it from a copy.") from error

    def write_bytes(self, data: bytes) -> None:
        with self.staged() as file:
            file.write_bytes(data)

    def read_files(self) -> dict[str, bytes]:
        """All the files of this folder and those inside it, by their paths from here."""
        files: dict[str, bytes] = {}
        for child in self.children():
            if child.is_folder():
                files |= {f"{child.name}/{name}": data for name, data in child.read_files().items()}
            else:
                files[child.name] = child.read_bytes()
        return files

    def write_files(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            (self / name).write_bytes(data)

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=1).encode() + b"\n")

    def make_folder(self) -> None:
        """Create the folder and its parents. Object stores have no folders to create."""
        if not self.is_remote:
            try:
                os.makedirs(self.uri, exist_ok=True)
            except OSError as error:
                raise UserError(
                    f"{self}: cannot be created ({error.strerror}). Choose another place."
                ) from error

    def remove(self) -> None:
        if self.is_folder():
            self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)

    @contextlib.contextmanager
    def staged(self, last: str = "", shared: bool = False) -> Iterator[Path]:
        """Yield a local path to make a file or folder at, and then move it here in one step.

        An object store cannot move a folder, so there the file named `last` is uploaded last,
        and readers take it as the sign that the folder is whole. If it is `shared`, another
        process may make the same folder meanwhile, and then that one stays.
        """
        self.parent.make_folder()
        beside = Path(tempfile.gettempdir() if self.is_remote else self.parent.uri)
        if not os.access(beside, os.W_OK):
            raise UserError(f"{self}: its folder is not writable. Choose another place.")
        draft = beside / f".draft-{uuid.uuid4().hex[:8]}-{self.name[-100:]}"
        try:
            with full_disk_named(beside if self.is_remote else self):
                yield draft
            if self.is_remote:
                self._upload(draft, last)
            else:
                try:
                    os.replace(draft, self.uri)
                except OSError as error:
                    if not (shared and self.exists()):
                        raise UserError(
                            f"{self}: cannot be written ({error.strerror}). Choose another place."
                        ) from error
        finally:
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)

    def _upload(self, source: Path, last: str) -> None:
        """pyarrow commits even an interrupted upload, so it goes to another name first."""
        if source.is_dir():
            for child in sorted(source.iterdir(), key=lambda child: child.name == last):
                (self / child.name)._upload(child, last)
            return
        direct = source.stat().st_size > _LARGEST_COPY
        draft = self if direct else self.parent / f".draft-{uuid.uuid4().hex[:8]}"
        try:
            with (
                source.open("rb") as file,
                self.filesystem.open_output_stream(draft.path, compression=None) as sink,
            ):
                shutil.copyfileobj(file, sink)
            if not direct:
                self.filesystem.move(draft.path, self.path)
        except BaseException:
            with contextlib.suppress(OSError):
                self.filesystem.delete_file(draft.path)
            raise


@lru_cache
def _filesystem(root: str, query: str) -> fs.FileSystem:
    options = [query] if query else []
    if root.startswith("s3://") and "region=" not in query:
        # Without a region, pyarrow asks AWS where the bucket is, even for another endpoint.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        options += [f"region={region}"] if region else []
    try:
        return fs.FileSystem.from_uri(f"{root}?{'&'.join(options)}")[0]
    except (OSError, ValueError) as error:
        raise UserError(f"{root}: cannot be opened ({error}). Check the URI.") from error


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def cache_folder() -> Path:
    """Where downloads and judges are kept between runs."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("RAYTST_CACHE") or Path(base) / "raytst")
