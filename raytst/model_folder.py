"""The model folder: a card, and the method's own files. Nothing in it is ever unpickled."""

import hashlib
from typing import Annotated, Any

import safetensors
from pydantic import BaseModel, StringConstraints, ValidationError

from raytst.errors import UserError, check_version, damaged
from raytst.methods import method_named
from raytst.methods.base import Method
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


def save_model(model: Method[Any], dev: dict[str, float], folder: Location) -> Card:
    files = model.save()
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    settings = model.settings.model_dump()
    card = Card(
        format_version=FORMAT_VERSION,
        id=_id_of(model.name, sums, settings, list(model.styles), model.targets),
        method=model.name,
        styles=list(model.styles),
        seed=model.settings.seed,
        settings=settings,
        dev=dev,
        sha256=sums,
        targets=model.targets,
    )
    _write(folder, files | {CARD: card.model_dump_json(indent=1).encode()})
    return card


def _id_of(
    method: str,
    sums: dict[str, str],
    settings: dict[str, Any],
    styles: list[str],
    targets: list[str] | None,
) -> str:
    return f"{method}-{digest(sums, settings, styles, *([targets] if targets else []))}"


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


def load_model(path: Location) -> tuple[Method[Any], Card]:
    folder, card = read_card(path)
    files = {}
    for name, checksum in card.sha256.items():
        if not (folder / name).exists():
            raise damaged(folder, f"{name} is missing")
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise damaged(folder, f"{name} does not match its checksum")
    try:
        method = method_named(card.method)
        settings = method.settings_type.stored(card.settings)
    except UserError as error:
        raise UserError(f"{folder / CARD}: {error}. A newer raytst may have written it.") from None
    if card.id != _id_of(card.method, card.sha256, card.settings, card.styles, card.targets):
        raise damaged(folder, f"the styles or settings in {CARD} are not those of its weights")
    try:
        model = method.load(settings, card.styles, files)
    except (KeyError, RuntimeError, safetensors.SafetensorError):
        raise damaged(folder, f"a file of weights does not fit the settings in {CARD}") from None
    model.targets = card.targets
    return model.eval().requires_grad_(False), card
