"""The encoder-decoder: from the hub or a folder, with adapters, and as a standard folder."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from raytst.errors import UserError, import_extra
from raytst.networks.pretrained import load_pretrained, loading

FOLDER = "generator/"  # in a model's folder, and in the stage of its base
TOKENIZER = f"{FOLDER}tokenizer.json"
_KIND = "text encoder-decoder, such as BART or T5,"
_NETWORK = ("config.json", "generation_config.json", "model")  # how its own files' names start


def fetch(name: str) -> dict[str, bytes]:
    """The files of a Hugging Face model, less whatever was meant for another task."""
    tokenizer, network = load_pretrained(name, "AutoModelForSeq2SeqLM", _KIND)
    special = {
        key: getattr(network.generation_config, key, None)
        for key in ("decoder_start_token_id", "eos_token_id", "pad_token_id")
    }
    if not tokenizer.is_fast or None in special.values():
        raise UserError(
            f"base={name}: lacks a tokenizer.json, or one of {', '.join(special)}. "
            "Name a base such as BART, T5 or mT5."
        )
    network.generation_config = type(network.generation_config)(**special, max_new_tokens=256)
    network.config.task_specific_params = None
    return files_of(network) | files_of(tokenizer)


def files_of(part: Any) -> dict[str, bytes]:
    """What a network or a tokenizer saves."""
    with tempfile.TemporaryDirectory() as folder:
        part.save_pretrained(folder)
        return {FOLDER + file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())}


def tokenizer_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {
        name: data
        for name, data in files.items()
        if name.startswith(FOLDER) and not name.removeprefix(FOLDER).startswith(_NETWORK)
    }


@contextlib.contextmanager
def unpacked(files: Mapping[str, bytes]) -> Iterator[str]:
    """transformers reads only folders, and a model may have come from an object store."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            if name.startswith(FOLDER):
                Path(folder, name.removeprefix(FOLDER)).write_bytes(data)
        yield folder


def open_network(files: Mapping[str, bytes], dropout: float) -> Any:
    with unpacked(files) as folder, loading("the generator") as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # Dropout inside attention and the feed-forward layers costs a CPU much, and adds little.
        for key in [key for key in config.to_dict() if "dropout" in key]:
            setattr(config, key, dropout if key in ("dropout", "dropout_rate") else 0.0)
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            folder, config=config, use_safetensors=True, attn_implementation="eager"
        )
    return network.float()


def trainable(network: Any, rank: int | None, scale: float) -> Any:
    """Embeddings stay frozen: words that the pairs lack then keep their place among the rest."""
    network.get_input_embeddings().requires_grad_(False)
    network.get_output_embeddings().requires_grad_(False)
    for part in (network.get_encoder(), network.get_decoder()):
        part.get_input_embeddings().requires_grad_(False)
    if rank is None:
        return network
    peft = import_extra("peft", "pretrained")
    config = peft.LoraConfig(r=rank, lora_alpha=scale * rank, target_modules="all-linear")
    return peft.get_peft_model(network, config)


def merged(network: Any) -> Any:
    """The network as a plain one, with any adapters added into its weights."""
    has_adapters = hasattr(network, "merge_and_unload")
    return copy.deepcopy(network).merge_and_unload() if has_adapters else network
