"""The models that raytst downloads by default, each pinned to one revision."""

import os
from pathlib import Path

from raytst.console import note
from raytst.errors import UserError
from raytst.storage import cache_folder

REVISIONS = {
    "facebook/bart-base": "aadd2ab0ae0c8268c7c9693540e9904811f36177",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
}
_FILES = ["*.json", "model.safetensors", "merges.txt", "spiece.model"]


def folder_of(name: str) -> str:
    """A local folder with a pinned model, downloaded once. Any other name is returned as it is."""
    if name not in REVISIONS or os.path.isdir(name):
        return name
    if (own := cache_folder() / "models" / name).is_dir():
        return str(own)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    revision = REVISIONS[name]
    needed = ("model.safetensors", "config.json", "tokenizer.json")
    cached = [try_to_load_from_cache(name, file, revision=revision) for file in needed]
    if all(isinstance(file, str) for file in cached):
        return str(Path(str(cached[0])).parent)
    note(f"Downloading {name} from huggingface.co. This happens once.")
    try:
        return str(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise UserError(
            f"{name} is needed, and cannot be downloaded ({type(error).__name__}). Fetch the files "
            f"of https://huggingface.co/{name}/tree/{revision} on another machine, and put them "
            f"in {own}"
        ) from error
