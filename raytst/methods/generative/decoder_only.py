"""Decoder-only bases, such as SmolLM2, Qwen and Llama. A prompt is a user's turn in a chat."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from raytst.methods.generative.examples import PairBatch
from raytst.methods.generative.prompts import TEMPLATE

AUTO_CLASS = "AutoModelForCausalLM"
SPECIAL_IDS = ("eos_token_id", "pad_token_id")
USAGE = """\
    chat = [{{"role": "user", "content": {example}}}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**inputs, num_beams={beams})[0, inputs["input_ids"].size(1) :]"""
_PROMPT, _ANSWER = "PROMPT_HERE", "ANSWER_HERE"
# For a base that was not tuned for chat.
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.content }}"
    "{{ '\\n' if message.role == 'user' else eos_token }}{% endfor %}"
)


def prepare(tokenizer: Any, network: Any, folder: Path) -> None:
    """Store the chat template as ids, so that nothing in a user's text can pass for part of it."""
    tokenizer.chat_template = tokenizer.chat_template or _PLAIN_TEMPLATE
    chat = [{"role": "user", "content": _PROMPT}, {"role": "assistant", "content": _ANSWER}]
    before, _, rest = tokenizer.apply_chat_template(chat, tokenize=False).partition(_PROMPT)
    between, _, after = rest.partition(_ANSWER)
    parts = {"before": before, "between": between, "after": after.strip() or tokenizer.eos_token}
    ids = {name: tokenizer.encode(part, add_special_tokens=False) for name, part in parts.items()}
    (folder / TEMPLATE).write_text(json.dumps(ids))
    config = network.generation_config
    config.eos_token_id = config.pad_token_id = ids["after"][-1]


def training_inputs(network: Any, batch: PairBatch) -> dict[str, Any]:
    """The arguments with which the network gives one row of logits for each label."""
    prompts, shifted = prompt_inputs(batch.ids, batch.real), batch.labels[:, :-1].clamp(min=0)
    mask = torch.cat([prompts["attention_mask"], torch.ones_like(shifted)], 1)
    # With a count, transformers takes a slice, for which torch copies the output layer per row.
    kept = torch.arange(mask.size(1) - batch.labels.size(1), mask.size(1), device=mask.device)
    return {
        "input_ids": torch.cat([prompts["input_ids"], shifted], 1),
        "attention_mask": mask,
        "position_ids": (mask.cumsum(1) - 1).clamp(min=0),
        "logits_to_keep": kept,
    }


def prompt_inputs(ids: Tensor, real: Tensor) -> dict[str, Any]:
    """Padded on the left, so that every rewrite starts at the same position."""
    order = real.long().argsort(dim=1, stable=True)
    return {"input_ids": ids.gather(1, order), "attention_mask": real.long().gather(1, order)}


def written(sequences: Tensor, prompts: Tensor) -> Tensor:
    """The new tokens among what `generate` returns."""
    return sequences[:, prompts.size(1) :]
