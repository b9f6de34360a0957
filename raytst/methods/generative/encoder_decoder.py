"""Encoder-decoder bases, such as BART and T5."""

from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from raytst.methods.generative.examples import PairBatch

AUTO_CLASS = "AutoModelForSeq2SeqLM"
SPECIAL_IDS = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
USAGE = """\
    ids = model.generate(**tokenizer({example}, return_tensors="pt"), num_beams={beams})[0]"""


def prepare(tokenizer: Any, network: Any, folder: Path) -> None:
    """Drop what a published config says of other tasks, such as summarising."""
    network.config.task_specific_params = None


def training_inputs(network: Any, batch: PairBatch) -> dict[str, Any]:
    """The arguments with which the network gives one row of logits for each label."""
    start = network.generation_config.decoder_start_token_id
    shifted = pad(batch.labels[:, :-1].clamp(min=0), (1, 0), value=start)
    return prompt_inputs(batch.ids, batch.real) | {"decoder_input_ids": shifted}


def prompt_inputs(ids: Tensor, real: Tensor) -> dict[str, Any]:
    return {"input_ids": ids, "attention_mask": real.long()}


def written(sequences: Tensor, prompts: Tensor) -> Tensor:
    """The new tokens among what `generate` returns."""
    return sequences[:, 1:]
