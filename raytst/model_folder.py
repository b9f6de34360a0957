"""The model folder: a card, the method's files, and its judge. Nothing in it is unpickled."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import safetensors
import torch
from pydantic import BaseModel, StringConstraints, ValidationError

from raytst import migrations
from raytst.english import located
from raytst.errors import UserError, check_version, damaged
from raytst.methods import method_named
from raytst.methods.base import Method
from raytst.quality.shipped import shipped_judge
from raytst.storage import Location, digest

FORMAT_VERSION = 2
CARD, JUDGE = "model.json", "judge"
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
    shipped_judge: bool = False  # it has no judge of its own, and takes the package's

    @property
    def has_quality(self) -> bool:
        return self.shipped_judge or any(map(_is_of_judge, self.sha256))


def _is_of_judge(name: str) -> bool:
    return name.startswith((f"{JUDGE}/", migrations.OLD_JUDGE))


def save_model(
    model: Method[Any], dev: dict[str, float], folder: Location, judge: Location | None = None
) -> Card:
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

    def write(draft: Path) -> None:
        model.save(draft)
        if judge:
            judge.copy_to(Location.of(draft / JUDGE))

    return write_model(card, write, folder)


def write_model(card: Card, write: Callable[[Path], None], folder: Location) -> Card:
    """The card gets the checksums of the files that `write` makes, and the id that follows."""
    with folder.staged(last=CARD, shared=True) as draft:
        draft.mkdir()
        write(draft)
        files = sorted(file for file in draft.rglob("*") if file.is_file())
        sums = {file.relative_to(draft).as_posix(): _checksum(Location.of(file)) for file in files}
        card = card.model_copy(update={"sha256": sums, "format_version": FORMAT_VERSION})
        card.id = _id_of(card)
        (draft / CARD).write_text(card.model_dump_json(indent=1), "utf-8")
        for file in files:  # safetensors writes files that only their owner can read
            shutil.copymode(draft / CARD, file)
    return card


def _checksum(file: Location) -> str:
    with file.open() as source:
        return hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]


def _id_of(card: Card) -> str:
    targets = [card.targets] if card.targets else []
    return f"{card.method}-{digest(card.sha256, card.settings, card.styles, *targets)}"


def copy_model(source: Location, folder: Location) -> None:
    source, card = read_card(source)
    with folder.staged(last=CARD, shared=True) as draft:
        for name in (*card.sha256, CARD):
            (source / name).copy_to(Location.of(draft / name))


def copy_method_files(source: Location, card: Card, draft: Path) -> None:
    """For a model that is to get a new judge, with which a generator needs no classifier."""
    with source.local() as folder:
        for name in card.sha256:
            is_unused = name == migrations.OLD_REHEARSAL or name.startswith("classifier.")
            if not (_is_of_judge(name) or is_unused):
                Location.of(folder / name).copy_to(Location.of(draft / name))
        migrations.add_coverage(folder, draft)


def is_model(path: Location) -> bool:
    path = located(path)
    return path.is_folder() and ((path / CARD).exists() or (path / "model" / CARD).exists())


def read_card(path: Location) -> tuple[Location, Card]:
    """The model folder that `path` is or names, or that the run at `path` holds, and its card."""
    if not is_model(path := located(path)):
        if path.is_folder() and (path / "run.json").exists():
            raise UserError(f"{path}: this run has no model yet. Finish it with --resume.")
        problem = f"has no {CARD}" if path.exists() else "does not exist"
        raise UserError(
            f"{path}: {problem}. Give a model folder, the --out of raytst train, or english for "
            "the ready-made model."
        )
    folder = path if (path / CARD).exists() else path / "model"
    values = (folder / CARD).read_json()
    check_version(folder, values, FORMAT_VERSION)
    try:
        return folder, Card(**values)
    except ValidationError as error:
        raise damaged(folder, f"{CARD} lacks a valid {error.errors()[0]['loc'][0]!r}") from None


def check_files(folder: Location, card: Card) -> None:
    for name, checksum in card.sha256.items():
        if not (folder / name).exists():
            raise damaged(folder, f"{name} is missing")
        if _checksum(folder / name) != checksum:
            raise damaged(folder, f"{name} does not match its checksum")


def load_model(
    path: Location, device: torch.device | str | None = None
) -> tuple[Method[Any], Card]:
    """With a `device`, the model is made ready to rewrite there."""
    folder, card = read_card(path)
    check_files(folder, card)
    try:
        method = method_named(card.method)
        settings = method.settings_type.stored(card.settings)
    except UserError as error:
        raise UserError(f"{folder / CARD}: {error}. A newer raytst may have written it.") from None
    if card.id != _id_of(card):
        raise damaged(folder, f"the styles or settings in {CARD} are not those of its weights")
    with folder.local() as local:
        try:
            model = method.load(settings, card.styles, local)
        except (KeyError, RuntimeError, safetensors.SafetensorError):
            raise damaged(
                folder, f"a file of weights does not fit the settings in {CARD}"
            ) from None
        model.targets = card.targets
        model.eval().requires_grad_(False)
        if card.has_quality:
            model.defer_to_judge()
        return model.for_inference(device) if device else model, card


def judge_folder(folder: Location, card: Card) -> Location | None:
    if not card.has_quality:
        return None
    if card.shipped_judge:
        return shipped_judge()
    if any(name.startswith(migrations.OLD_JUDGE) for name in card.sha256):
        return migrations.judge_for(folder, card.id, card.styles)
    return folder / JUDGE
