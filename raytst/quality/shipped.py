"""The judge that raytst ships: an adapter on a pinned base, merged once into the cache."""

import hashlib
import os
import shutil
from pathlib import Path

import safetensors.torch
from torch import Tensor

from raytst import english
from raytst.errors import UserError
from raytst.networks import lora
from raytst.networks.deberta import within_reach
from raytst.networks.hub import folder_of
from raytst.quality import profile
from raytst.quality.network import CONFIG, TOKENIZER, WEIGHTS
from raytst.storage import Location, cache_folder

BASE = "cross-encoder/nli-deberta-v3-xsmall"
FOLDER_VARIABLE = "RAYTST_JUDGES"  # a folder that holds the base under its name on the hub


def shipped_judge(base: Location | None = None) -> Location:
    """Its folder. `base` is a copy of the base to use, if the folder has yet to be made."""
    own = _own_copy()
    files = [english.JUDGE / name for name in (lora.ADAPTER, profile.FILE)]
    name = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    folder = Location.of(cache_folder() / "judges" / name)
    if not folder.exists():
        with folder.staged(shared=True) as draft, (base or own or base_folder()).local() as local:
            merge(local, english.JUDGE, draft)
    return folder


def base_folder() -> Location:
    return _own_copy() or Location.of(folder_of(BASE))


def _own_copy() -> Location | None:
    own = os.environ.get(FOLDER_VARIABLE)
    if own and not Path(own, BASE, WEIGHTS).exists():
        raise UserError(f"{FOLDER_VARIABLE}={own} lacks {BASE}. Put it there, or unset it.")
    return Location.of(own) / BASE if own else None


def base_weights(base: Path) -> dict[str, Tensor]:
    """Those of the encoder and its pooler, without the head that it was published with."""
    weights = within_reach(safetensors.torch.load_file(base / WEIGHTS))
    unused = ("classifier.", "deberta.embeddings.position_ids")
    return {name: t for name, t in weights.items() if not name.startswith(unused)}


def merge(base: Path, adapter: Path, folder: Path) -> None:
    """Write a whole judge, from its base's folder and the folder of its adapter and profile."""
    learnt = safetensors.torch.load_file(adapter / lora.ADAPTER)
    weights = lora.merged(base_weights(base), learnt)
    folder.mkdir()
    safetensors.torch.save_file({name: t.half() for name, t in weights.items()}, folder / WEIGHTS)
    for file in (base / CONFIG, base / TOKENIZER, adapter / profile.FILE):
        shutil.copyfile(file, folder / file.name)
