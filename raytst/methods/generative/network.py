"""A generator's network as a standard Hugging Face folder, whichever its architecture."""

import shutil
from pathlib import Path
from typing import Any

import psutil
import safetensors.torch
import torch
from torch import Tensor

from raytst.errors import UserError
from raytst.methods.generative import decoder_only, encoder_decoder
from raytst.networks import lora
from raytst.networks.hub import folder_of
from raytst.networks.pretrained import LOCAL_CODE_ONLY, load_pretrained, loading

FOLDER = "generator"  # in a model's folder, and in the stage of its base
_KIND = "text generator, such as BART or T5, or a decoder-only one such as SmolLM2,"
_NETWORK_FILES = ("config.json", "generation_config.json", "model")  # how their names start
# Bytes for each parameter: the weight and its half-precision copy, and without LoRA also the
# gradient, Adam's two moments, and the best checkpoint.
_BYTES_WITH_LORA, _BYTES_WITHOUT = 10, 24
_BYTES_TO_LOAD = 6  # the weight as it is stored, in half precision, and in float32


def architecture(config: Any) -> Any:
    """The module with what is particular to this kind of network."""
    return encoder_decoder if config.is_encoder_decoder else decoder_only


def checked_config(name: str) -> Any:
    """A base's config, which tells whether it can generate before its weights are fetched."""
    folder = folder_of(name)
    with loading(name, _KIND) as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    names = config.architectures or ()
    if not (
        config.is_encoder_decoder or any(n.endswith(("CausalLM", "LMHeadModel")) for n in names)
    ):
        raise UserError(f"base={name}: cannot write text. Name a {_KIND.rstrip(',')}.")
    return config


def check_fits(name: str, config: Any, has_adapters: bool, on_cluster: bool) -> None:
    """Refuse a base that is too large for this machine, which on a cluster only loads it."""
    with loading(name, _KIND) as transformers, torch.device("meta"):
        network = getattr(transformers, architecture(config).AUTO_CLASS).from_config(config)
    count, memory = network.num_parameters(), psutil.virtual_memory().total
    to_train = _BYTES_WITH_LORA if has_adapters else _BYTES_WITHOUT
    if (needed := count * (_BYTES_TO_LOAD if on_cluster else to_train)) > memory:
        helps = count * _BYTES_WITH_LORA <= memory
        raise UserError(
            f"base={name}: has {count / 1e9:.1f} billion parameters, which need about "
            f"{needed / 1e9:.0f} GB to {'load' if on_cluster else 'train'}, and this machine has "
            f"{memory / 1e9:.0f} GB. "
            + ("Add --set lora=16." if helps else "Choose a smaller base, or a larger machine.")
        )


def fetch(name: str, folder: Path, adapter: Path | None = None) -> None:
    """Save a Hugging Face model in `folder`, with the `adapter` file merged into it."""
    kind = architecture(checked_config(name))
    tokenizer, network = load_pretrained(name, kind.AUTO_CLASS, _KIND)
    folder.mkdir(parents=True, exist_ok=True)
    kind.prepare(tokenizer, network, folder)
    special = {key: getattr(network.generation_config, key, None) for key in kind.SPECIAL_IDS}
    if not tokenizer.is_fast or None in special.values():
        raise UserError(
            f"base={name}: lacks a tokenizer.json, or one of {', '.join(special)}. "
            f"Name a {_KIND.rstrip(',')}."
        )
    network.generation_config = type(network.generation_config)(**special, max_new_tokens=256)
    tokenizer.save_pretrained(folder)
    save(network, folder, safetensors.torch.load_file(adapter) if adapter else {})


def load(folder: Path, dropout: float = 0.0) -> Any:
    """In float32."""
    with loading(str(folder)) as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # Dropout inside attention and the feed-forward layers costs a CPU much, and adds little.
        for key in [key for key in config.to_dict() if "dropout" in key]:
            setattr(config, key, dropout if key in ("dropout", "dropout_rate") else 0.0)
        network = getattr(transformers, architecture(config).AUTO_CLASS).from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            attn_implementation="eager",  # the fused kernel has a slow gradient on a CPU
            **LOCAL_CODE_ONLY,
        )
    return network.float()


def save(network: Any, folder: Path, adapter: dict[str, Tensor]) -> None:
    with loading(str(folder)):
        network.save_pretrained(folder, state_dict=lora.merged(network.state_dict(), adapter))


def copy_tokenizer(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in source.iterdir():
        if file.is_file() and not file.name.startswith(_NETWORK_FILES):
            shutil.copyfile(file, folder / file.name)


def make_trainable(network: Any, rank: int | None, scale: float) -> None:
    """Embeddings stay frozen, so that words which the pairs lack can still be copied."""
    head = network.get_output_embeddings().requires_grad_(False)
    for module in network.modules():
        if isinstance(module, torch.nn.Embedding) and len(module.weight) == len(head.weight):
            module.requires_grad_(False)
    if rank:
        lora.add_adapters(network, rank, scale, skip=head)


def output_rows(network: Any, tokens: Tensor) -> dict[str, Tensor]:
    """By name, what to put in the output layer's place so that it scores only these tokens."""
    head = network.get_output_embeddings()
    prefix = next(name for name, module in network.named_modules() if module is head)
    rows = {name: tensor[tokens] for name, tensor in head.named_parameters(prefix)}
    biases = (entry for entry in network.named_buffers() if entry[0].endswith("final_logits_bias"))
    return rows | {name: bias[:, tokens] for name, bias in biases}
