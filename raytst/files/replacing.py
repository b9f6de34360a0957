"""Which existing files --output may replace: only raytst's own unedited output."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator

from raytst.errors import UserError
from raytst.storage import Location, cache_folder, digest
from raytst.tables.table import kind_of

_NOT_WRITTEN = {  # endings, by the one to use instead
    ".xlsx": (".xls", ".xlsm", ".xlsb", ".ods", ".xls.gz", ".xlsx.gz"),
    ".parquet": (".arrow", ".feather", ".parquet.gz"),
    ".gz after a text format": (".zip", ".bz2", ".xz", ".zst"),
}


@contextlib.contextmanager
def checked_output(
    path: str | None, overwrite: bool, source: Location | None = None, as_json: bool = False
) -> Iterator[Location | None]:
    """Refuse an output that would destroy work. After the block, remember what was written."""
    if not path:
        yield None
        return
    output = Location.of(path)
    if output.is_folder():
        raise UserError(f"{output}: is a folder. Give --output the name of a file.")
    if output == source or _same_file(output, source):
        raise UserError(f"{output}: is the input, which is never replaced. Choose another name.")
    for instead, endings in _NOT_WRITTEN.items():
        if output.name.lower().endswith(endings):
            raise UserError(f"{output}: raytst does not write that format. Use {instead}.")
    if as_json and kind_of(output) in ("csv", "tsv", "tab", "xlsx", "parquet"):
        raise UserError(f"{output}: --json writes JSON Lines. Name the file .jsonl.")
    record = Location.of(cache_folder()) / "outputs" / digest(output.uri)
    if (found := _checksum(output)) and not (record.exists() and record.read_bytes() == found):
        if _belongs_to_model(output):
            raise UserError(f"{output}: is part of a model. Choose another --output.")
        if not overwrite:
            raise UserError(
                f"{output}: exists, and is not raytst's own unedited output. Choose another "
                "--output, or add --overwrite."
            )
    yield output
    with contextlib.suppress(UserError, OSError):  # without a record, it needs --overwrite
        record.write_bytes(_checksum(output))


def _checksum(file: Location) -> bytes:
    """Empty where there is nothing to lose: no file, an empty one, or a device."""
    if not (file.is_remote or os.path.isfile(file.uri)) or not file.info().size:
        return b""
    checksum = hashlib.sha256()
    with file.open() as stream:
        while chunk := stream.read(1 << 20):
            checksum.update(chunk)
    return checksum.hexdigest().encode()


def _belongs_to_model(file: Location) -> bool:
    """Whether it is a model's card, or a file that the card of a folder above it lists."""
    from raytst.model_folder import CARD

    folder, name = file.parent, file.name
    while folder != folder.parent and folder.path.count("/"):
        if (card := folder / CARD).exists() and (
            name == CARD or f'"{name}"'.encode() in card.read_bytes()
        ):
            return True
        folder, name = folder.parent, f"{folder.name}/{name}"
    return False


def _same_file(output: Location, source: Location | None) -> bool:
    try:
        read = os.stat(source.uri) if source else os.fstat(sys.stdin.fileno())
        return os.path.samestat(os.stat(output.uri), read) and os.path.isfile(output.uri)
    except (OSError, ValueError):
        return False
