"""Beam search: by CTranslate2 in int8 on a CPU, where it is installed, and else by torch."""

import copy
import importlib.util
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from raytst.console import warn
from raytst.errors import RaytstError
from raytst.methods.seq2seq.network import FOLDER
from raytst.networks.batch import pad, within
from raytst.networks.pretrained import loading, unpacked


class Hypothesis(NamedTuple):
    ids: list[int]
    log_likelihood: float  # the mean of its pieces'


# Given prompts, the beams and the most pieces to write: the hypotheses that came to an end.
Search = Callable[[list[list[int]], int, int], list[list[Hypothesis]]]

_CONVERTIBLE = ("bart", "mbart", "m2m_100", "pegasus", "t5", "mt5", "umt5")
_BATCH = 32  # prompts that CTranslate2 takes at once; more only miss the CPU's cache


def best_search(network: Any, tokenizer_files: Mapping[str, bytes]) -> Search:
    suits = network.device.type == "cpu" and network.config.model_type in _CONVERTIBLE
    if suits and importlib.util.find_spec("ctranslate2"):
        try:
            return Int8Search(network, tokenizer_files)
        except (AttributeError, RaytstError) as error:  # its converter can lag behind transformers
            warn(f"CTranslate2 cannot convert this model, so the slower torch is used: {error}")
    return TorchSearch(network)


class TorchSearch:
    def __init__(self, network: Any) -> None:
        self._network = network

    def __call__(self, prompts: list[list[int]], beams: int, most: int) -> list[list[Hypothesis]]:
        network, end = self._network, self._network.generation_config.eos_token_id
        ids = pad(prompts, np.int64)
        real = within(torch.tensor([len(prompt) for prompt in prompts]), ids.size(1))
        with loading("the generator"):
            output = network.generate(
                input_ids=ids.to(network.device),
                attention_mask=real.long().to(network.device),
                max_new_tokens=most,
                num_beams=beams,
                num_return_sequences=beams,
                return_dict_in_generate=True,
                **({"early_stopping": True, "output_scores": True} if beams > 1 else {}),
            )
        rows = output.sequences[:, 1:].tolist()
        scores = output.sequences_scores.tolist() if beams > 1 else [0.0] * len(rows)
        return [
            [
                Hypothesis(rows[row][: rows[row].index(end)], scores[row])
                for row in range(first, first + beams)
                if end in rows[row]
            ]
            for first in range(0, len(rows), beams)
        ]


class Int8Search:
    """The conversion takes a few seconds, so nothing of it is stored."""

    def __init__(self, network: Any, tokenizer_files: Mapping[str, bytes]) -> None:
        import ctranslate2

        if not hasattr(network.config, "normalize_before"):  # only the converter still reads it
            network.config.normalize_before = network.config.model_type != "bart"
        with (
            unpacked(tokenizer_files, FOLDER) as folder,
            tempfile.TemporaryDirectory() as converted,
        ):
            network.config.save_pretrained(folder)
            converter = ctranslate2.converters.TransformersConverter(folder)
            converter.load_model = lambda *_, **__: copy.deepcopy(network)  # it scales in place
            with loading("the generator") as transformers:
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
                converter.convert(converted, quantization="int8", force=True)
            self.translator = ctranslate2.Translator(
                converted, intra_threads=torch.get_num_threads()
            )
        self._end = network.generation_config.eos_token_id

    def __call__(self, prompts: list[list[int]], beams: int, most: int) -> list[list[Hypothesis]]:
        results = self.translator.translate_batch(
            [self._tokenizer.convert_ids_to_tokens(prompt) for prompt in prompts],
            max_batch_size=_BATCH,
            beam_size=beams,
            num_hypotheses=beams,
            max_input_length=0,
            max_decoding_length=most,
            return_scores=True,
            return_end_token=True,
        )
        found = []
        for result in results:
            rows = map(self._tokenizer.convert_tokens_to_ids, result.hypotheses)
            scored = zip(rows, result.scores, strict=True)
            found.append([Hypothesis(r[:-1], s) for r, s in scored if r[-1:] == [self._end]])
        return found
