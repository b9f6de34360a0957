"""Beam search: by CTranslate2 in int8 where it can run the network on a CPU, and else by torch."""

import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from raytst.methods.generative import network
from raytst.methods.generative.prompts import TOKENIZER, Prompter
from raytst.networks.batch import Batch
from raytst.networks.pretrained import loading, position_limit
from raytst.storage import Location, cache_folder

CONVERTIBLE = ("bart", "t5", "mt5")  # the model types that are tested under CTranslate2
_BATCH = 32  # prompts that CTranslate2 takes at once; more only miss the CPU's cache
_FACTS = "raytst.json"  # in a conversion: what the search needs to know of the network
_KEPT = 4  # conversions in the cache


class Hypothesis(NamedTuple):
    ids: list[int]
    log_likelihood: float  # the mean of its tokens'


class Search(Protocol):
    positions: int  # the most tokens of a prompt, and of a rewrite

    def __call__(self, prompts: list[list[int]], beams: int, most: int) -> list[list[Hypothesis]]:
        """Each prompt's hypotheses that came to an end within `most` tokens."""


class TorchSearch:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self._network = network.load(folder).to(device).eval().requires_grad_(False)
        # In a decoder-only network, the prompt and the rewrite share the positions.
        sides = 1 if self._network.config.is_encoder_decoder else 2
        self.positions = position_limit(self._network) // sides

    def __call__(self, prompts: list[list[int]], beams: int, most: int) -> list[list[Hypothesis]]:
        generator, end = self._network, self._network.generation_config.eos_token_id
        kind, batch = network.architecture(generator.config), Batch.of(prompts).to(generator.device)
        with loading("the generator"):
            output = generator.generate(
                **kind.prompt_inputs(batch.ids, batch.real),
                max_new_tokens=most,
                num_beams=beams,
                num_return_sequences=beams,
                return_dict_in_generate=True,
                **({"output_scores": True} if beams > 1 else {}),
            )
        rows = kind.written(output.sequences, batch.ids).tolist()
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
    def __init__(self, converted: Path, prompter: Prompter) -> None:
        import ctranslate2

        facts = json.loads((converted / _FACTS).read_bytes())
        self.positions, self._end = facts["positions"], facts["end"]
        self._tokenizer = prompter.tokenizer
        threads = torch.get_num_threads()
        self.translator = ctranslate2.Translator(str(converted), intra_threads=threads)

    def __call__(self, prompts: list[list[int]], beams: int, most: int) -> list[list[Hypothesis]]:
        results = self.translator.translate_batch(
            [list(map(self._tokenizer.id_to_token, prompt)) for prompt in prompts],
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
            rows = (list(map(self._tokenizer.token_to_id, row)) for row in result.hypotheses)
            ended = zip(rows, result.scores, strict=True)
            found.append(
                [Hypothesis(r[:-1], s) for r, s in ended if r[-1:] == [self._end] and None not in r]
            )
        return found


def is_convertible(folder: Path) -> bool:
    return json.loads((folder / "config.json").read_bytes())["model_type"] in CONVERTIBLE


def convert(folder: Path, converted: Path) -> None:
    """Write the network in `folder` as CTranslate2's, with its tokenizer beside it."""
    import ctranslate2

    generator = network.load(folder)
    facts = {
        "positions": position_limit(generator),
        "end": generator.generation_config.eos_token_id,
    }
    generator.config.normalize_before = False  # BART's; only the converter still reads it
    converter: Any = ctranslate2.converters.TransformersConverter(str(folder))
    converter.load_model = lambda *_, **__: generator
    with loading("the generator"):
        converter.convert(str(converted), quantization="int8", force=True)
    shutil.copyfile(folder / TOKENIZER, converted / TOKENIZER)
    (converted / _FACTS).write_text(json.dumps(facts))


def cached_conversion(key: str) -> Path:
    """Where the conversion of the weights named by `key` is, or is to be, kept."""
    return cache_folder() / "int8" / key


def keep_conversion(folder: Path, converted: Path) -> None:
    """Convert into the cache, and remove the conversions that were used longest ago."""
    with Location.of(converted).staged(shared=True) as draft:
        convert(folder, draft)
    kept = [each for each in converted.parent.iterdir() if not each.name.startswith(".")]
    for old in sorted(kept, key=os.path.getmtime)[:-_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
