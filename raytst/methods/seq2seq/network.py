"""The encoder-decoder: from the hub or a folder, with adapters, and as a standard folder."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from raytst.errors import UserError, import_extra
from raytst.networks.pretrained import files_of, load_pretrained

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
    return files_of(network, FOLDER) | files_of(tokenizer, FOLDER)


def tokenizer_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {
        name: data
        for name, data in files.items()
        if name.startswith(FOLDER) and not name.removeprefix(FOLDER).startswith(_NETWORK)
    }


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


def output_rows(network: Any, pieces: Tensor) -> dict[str, Tensor]:
    """By name, what to put in the output layer's place so that it scores only these pieces."""
    head = network.get_output_embeddings()
    prefix = next(name for name, module in network.named_modules() if module is head)
    rows = {name: tensor[pieces] for name, tensor in head.named_parameters(prefix)}
    biases = (entry for entry in network.named_buffers() if entry[0].endswith("final_logits_bias"))
    return rows | {name: bias[:, pieces] for name, bias in biases}


def merged(network: Any) -> Any:
    """The network as a plain one, with any adapters added into its weights."""
    has_adapters = hasattr(network, "merge_and_unload")
    return copy.deepcopy(network).merge_and_unload() if has_adapters else network
