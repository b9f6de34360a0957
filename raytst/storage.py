"""Files on a local disk or behind a URI, written so that nobody ever sees half of one."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import shutil
import socket
import tempfile
import time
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
_DRAFT = ".draft-"
_ABANDONED = 7 * 24 * 3600  # seconds without a change, after which any machine's draft is removed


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

    def copy_to(self, other: "Location") -> None:
        """Copy a file, or a folder's files, as streams. Each file appears whole or not at all."""
        if self.is_folder():
            other.make_folder()
            for child in self.children():
                if not child.name.startswith(_DRAFT):
                    child.copy_to(other / child.name)
            return
        with self.open() as file, other.staged() as draft, draft.open("wb") as sink:
            shutil.copyfileobj(file, sink, 1 << 20)

    @contextlib.contextmanager
    def local(self) -> Iterator[Path]:
        """Yield a local path to this file or folder: its own, or that of a temporary download."""
        if not self.is_remote:
            yield Path(self.uri)
            return
        with tempfile.TemporaryDirectory(prefix="raytst-") as folder:
            self.copy_to(Location.of(folder) / self.name)
            yield Path(folder) / self.name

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
        with contextlib.ExitStack() as stack:
            with full_disk_named(beside if self.is_remote else self):
                draft = stack.enter_context(_draft_folder(beside)) / self.name
                yield draft
            if self.is_remote:
                self._upload(draft, last)
                return
            try:
                if os.path.isfile(self.uri):
                    shutil.copymode(self.uri, draft)
                os.replace(draft, self.uri)
            except OSError as error:
                if not (shared and self.exists()):
                    raise UserError(
                        f"{self}: cannot be written ({error.strerror}). Choose another place."
                    ) from error

    def _upload(self, source: Path, last: str) -> None:
        """pyarrow commits even an interrupted upload, so it goes to another name first."""
        if source.is_dir():
            for child in sorted(source.iterdir(), key=lambda child: child.name == last):
                (self / child.name)._upload(child, last)
            return
        direct = source.stat().st_size > _LARGEST_COPY
        draft = self if direct else self.parent / f"{_DRAFT}{uuid.uuid4().hex[:8]}"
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


@contextlib.contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Keep other processes out of a folder, which is created if it is missing.

    This does nothing on an object store, or on a file system that cannot lock.
    """
    folder.make_folder()
    with contextlib.ExitStack() as stack:
        if not folder.is_remote:
            stack.callback(os.close, handle := os.open(folder.uri, os.O_RDONLY))
            if _try_lock(handle) is False:
                raise UserError(f"{folder}: another process is working on it. Wait for it.")
        yield


def _try_lock(handle: int) -> bool | None:
    """Whether the lock was free, or None if the file system cannot lock."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


@contextlib.contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is locked while in use, so that one left by a kill can be told apart."""
    prefix = f"{_DRAFT}{digest(socket.gethostname())}-"
    for other in parent.glob(f"{_DRAFT}*"):
        with contextlib.suppress(OSError):  # it has just gone, or it is another user's
            _remove_if_abandoned(other, same_machine=other.name.startswith(prefix))
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name,
        contextlib.ExitStack() as s,
    ):
        s.callback(os.close, handle := os.open(name, os.O_RDONLY))
        _try_lock(handle)
        yield Path(name)


def _remove_if_abandoned(draft: Path, same_machine: bool) -> None:
    """A network file system may not share locks, so another machine's draft is judged by age."""
    inner = list(draft.rglob("*"))  # a draft that is still empty may be about to be locked
    is_old = time.time() - max(path.stat().st_mtime for path in [draft, *inner]) > _ABANDONED
    handle = os.open(draft, os.O_RDONLY)
    try:
        if is_old or (same_machine and inner and _try_lock(handle)):
            Location(str(draft)).remove()
    finally:
        os.close(handle)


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
