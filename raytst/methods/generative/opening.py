"""From a stored generator to a beam search over it, by the quickest way that there is."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from raytst.console import note
from raytst.methods.generative import network, search
from raytst.methods.generative.prompts import Prompter
from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.networks.lora import ADAPTER
from raytst.storage import digest

CARD = "model.json"


@contextlib.contextmanager
def standard_folder(model: Path, base: str) -> Iterator[Path]:
    """The generator of the model folder. One that holds only an adapter is merged with its base."""
    if (model / network.FOLDER).exists():
        yield model / network.FOLDER
        return
    with tempfile.TemporaryDirectory() as scratch:
        network.fetch(base, Path(scratch), model / ADAPTER)
        yield Path(scratch)


def open_search(
    model: Path, settings: Seq2SeqSettings, device: torch.device
) -> tuple[Prompter, search.Search]:
    """A conversion takes seconds, so it is cached by the checksums in the model's card."""
    natural, cached = settings.natural_spacing, None
    if device.type == "cpu" and (model / CARD).exists():
        sums = json.loads((model / CARD).read_bytes())["sha256"]
        own = {
            name: sum_ for name, sum_ in sums.items() if name.startswith((network.FOLDER, ADAPTER))
        }
        cached = search.cached_conversion(digest(own))
    if not (cached and cached.exists()):
        with standard_folder(model, settings.base) as folder:
            prompter = Prompter.load(folder, natural)
            if device.type != "cpu" or not search.is_convertible(folder):
                return prompter, search.TorchSearch(folder, device)
            if not (cached and _is_writable(cached)):
                with tempfile.TemporaryDirectory() as scratch:
                    search.convert(folder, Path(scratch))
                    return prompter, search.Int8Search(Path(scratch), prompter)
            if folder.parent != model:
                note("Preparing the model for this machine. This happens once.")
            search.keep_conversion(folder, cached)
    with contextlib.suppress(OSError):
        cached.touch()  # it is now the most recently used
    prompter = Prompter.load(cached, natural)
    return prompter, search.Int8Search(cached, prompter)


def _is_writable(path: Path) -> bool:
    return os.access(next(parent for parent in path.parents if parent.exists()), os.W_OK)
