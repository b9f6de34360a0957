"""The model folder: a card, the method's files, and its judges'. Nothing in it is unpickled."""

import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import safetensors
from pydantic import BaseModel, StringConstraints, ValidationError

from raytst.errors import UserError, check_version, damaged
from raytst.methods import method_named
from raytst.methods.base import QUALITY, Method
from raytst.storage import Location, digest

FORMAT_VERSION = 1
CARD = "model.json"
_FILE_NAME = r"^\w[\w.-]*(/\w[\w.-]*)*$"  # so that a card can name nothing outside its folder


class Card(BaseModel):
    format_version: int
    id: str
    method: str
    styles: list[str]
    seed: int
    settings: dict[str, Any]
    dev: dict[str, float]
    sha256: dict[Annotated[str, StringConstraints(pattern=_FILE_NAME)], str]
    targets: list[str] | None = None  # the styles that it writes, if not all

    @property
    def has_quality(self) -> bool:
        return any(name.startswith(QUALITY) for name in self.sha256)


def save_model(
    model: Method[Any], dev: dict[str, float], folder: Location, quality: Mapping[str, bytes] = {}
) -> Card:
    """`quality` holds an estimator's files."""
    card = Card(
        format_version=FORMAT_VERSION,
        id="",
        method=model.name,
        styles=list(model.styles),
        seed=model.settings.seed,
        settings=model.settings.model_dump(),
        dev=dev,
        sha256={},
        targets=model.targets,
    )
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch))
        return save_files(card, Location.of(scratch).read_files(), quality, folder)


def save_files(
    card: Card, own: dict[str, bytes], quality: Mapping[str, bytes], folder: Location
) -> Card:
    """The card gets the files' checksums, and the id that follows from them."""
    files = own | {QUALITY + name: data for name, data in quality.items()}
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    card = card.model_copy(update={"sha256": sums})
    card.id = _id_of(card)
    _write(folder, files | {CARD: card.model_dump_json(indent=1).encode()})
    return card


def _id_of(card: Card) -> str:
    targets = [card.targets] if card.targets else []
    return f"{card.method}-{digest(card.sha256, card.settings, card.styles, *targets)}"


def copy_model(source: Location, folder: Location) -> None:
    names = (*read_card(source)[1].sha256, CARD)
    _write(folder, {name: (source / name).read_bytes() for name in names})


def _write(folder: Location, files: dict[str, bytes]) -> None:
    with folder.staged(last=CARD, shared=True) as draft:
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)


def is_model(path: Location) -> bool:
    return path.is_folder() and ((path / CARD).exists() or (path / "model" / CARD).exists())


def read_card(path: Location) -> tuple[Location, Card]:
    """The model folder that `path` is, or that the run at `path` holds, and its card."""
    if not is_model(path):
        if path.is_folder() and (path / "run.json").exists():
            raise UserError(f"{path}: this run has no model yet. Finish it with --resume.")
        problem = f"has no {CARD}" if path.exists() else "does not exist"
        raise UserError(f"{path}: {problem}. Give a model folder, or the --out of raytst train.")
    folder = path if (path / CARD).exists() else path / "model"
    values = (folder / CARD).read_json()
    check_version(folder, values, FORMAT_VERSION)
    try:
        return folder, Card(**values)
    except ValidationError as error:
        raise damaged(folder, f"{CARD} lacks a valid {error.errors()[0]['loc'][0]!r}") from None


def read_files(folder: Location, card: Card, quality: bool = False) -> dict[str, bytes]:
    """The method's files, or else the estimator's."""
    files = {}
    for name, checksum in card.sha256.items():
        if not (folder / name).exists():
            raise damaged(folder, f"{name} is missing")
        if name.startswith(QUALITY) == quality:
            files[name.removeprefix(QUALITY)] = data = (folder / name).read_bytes()
            if hashlib.sha256(data).hexdigest() != checksum:
                raise damaged(folder, f"{name} does not match its checksum")
    return files


def load_model(path: Location) -> tuple[Method[Any], Card]:
    folder, card = read_card(path)
    files = read_files(folder, card)
    try:
        method = method_named(card.method)
        settings = method.settings_type.stored(card.settings)
    except UserError as error:
        raise UserError(f"{folder / CARD}: {error}. A newer raytst may have written it.") from None
    if card.id != _id_of(card):
        raise damaged(folder, f"the styles or settings in {CARD} are not those of its weights")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            Location.of(scratch).write_files(files)
            model = method.load(settings, card.styles, Path(scratch))
    except (KeyError, RuntimeError, safetensors.SafetensorError):
        raise damaged(folder, f"a file of weights does not fit the settings in {CARD}") from None
    model.targets = card.targets
    return model.eval().requires_grad_(False), card
