"""The judge's network: a cross-encoder that reads a source, a style and a rewrite."""

import difflib
import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import regex
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from raytst.networks.batch import Batch, by_length, pad
from raytst.networks.deberta import Deberta, DebertaSize
from raytst.networks.tokenizer import bare_tokenizer
from raytst.quality.base import QUESTIONS, Case
from raytst.text.spacing import naturally_spaced

CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
HEADS = (*QUESTIONS, "stays")
MOST_TOKENS = 400  # of a case
_BATCH_TOKENS = 1024
_STYLE_DEPTH = 4  # the layer whose states show a text's style; later ones are given to the heads
# Both would read as faults of language. Links are compared exactly, in facts.py.
_LINK = regex.compile(r"(?:https?://|www\.)\S*[^\s.,!?;:)]")
_CONTROL = regex.compile(r"\x1b\[[\d;]*[a-z]|\p{Cc}")
SHARED, DROPPED, ADDED = range(3)  # how a token is marked: is it on the other side too?


def plain(text: str) -> str:
    """As the judge reads it. The rubric ignores case and spacing."""
    text = text.encode(errors="replace").decode()  # a tokenizer refuses half a surrogate pair
    return naturally_spaced(" ".join(text.lower().replace("’", "'").replace("_num_", "3").split()))


class Encoded(NamedTuple):
    ids: list[int]
    marks: list[int]


class JudgeNetwork(nn.Module):
    def __init__(self, folder: Path) -> None:
        """With the size and tokenizer of the Hugging Face folder, and no weights yet."""
        super().__init__()
        config = json.loads((folder / CONFIG).read_bytes())
        size = DebertaSize(**{field.name: config[field.name] for field in fields(DebertaSize)})
        self.tokenizer = bare_tokenizer((folder / TOKENIZER).read_text("utf-8"))
        self.deberta, width = Deberta(size), size.hidden_size
        self.pooler = nn.ModuleDict({"dense": nn.Linear(width, width)})
        self.marks = nn.Parameter(torch.zeros(3, width))
        self.heads = nn.Linear(2 * width, len(HEADS))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The word embeddings, which are most of it, stay in half precision."""
        with torch.device("meta"):
            network = cls(folder)
        stored = safetensors.torch.load_file(folder / WEIGHTS)
        weights = {n: t.clone() if "word_embeddings" in n else t.float() for n, t in stored.items()}
        network.load_state_dict(weights, assign=True)
        return network.eval().requires_grad_(False)

    def encode(self, case: Case) -> Encoded:
        """`[CLS] source [SEP] style: rewrite [SEP]`, with the tokens that differ marked."""
        first, last = self.tokenizer.encode("").ids
        old, style, new = map(self._ids, (case.source, f"{case.to or 'reworded'}:", case.rewrite))
        dropped, added = [DROPPED] * len(old), [ADDED] * len(new)
        for a, b, size in difflib.SequenceMatcher(None, old, new, False).get_matching_blocks():
            dropped[a : a + size] = added[b : b + size] = [SHARED] * size
        marks = [SHARED, *dropped, *[SHARED] * (1 + len(style)), *added, SHARED]
        return Encoded([first, *old, last, *style, *new, last], marks)

    def _ids(self, text: str) -> list[int]:
        text = _CONTROL.sub("", _LINK.sub("example.com", plain(text)))
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids[: MOST_TOKENS + 1]

    def features(self, ids: Tensor, real: Tensor, marks: Tensor) -> Tensor:
        """What the heads read: [batch, 2 * width]."""
        states = self.deberta(ids, real, self.marks[marks])
        return torch.cat([gelu(self.pooler["dense"](states[:, 0])).float(), _mean(states, real)], 1)

    def read(self, rows: Sequence[Encoded]) -> np.ndarray:
        """The features of each case."""
        return self._in_batches(self.features, rows)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """[cases, heads]."""
        weight, bias = (part.detach().cpu().numpy() for part in self.heads.parameters())
        logits: np.ndarray = features @ weight.T + bias
        return logits

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A vector for each text alone, from which a style that the heads lack can be learnt."""
        first, last = self.tokenizer.encode("").ids
        rows = [Encoded([first, *self._ids(text), last], [SHARED]) for text in texts]
        return self._in_batches(
            lambda ids, real, _: _mean(self.deberta(ids, real, depth=_STYLE_DEPTH), real), rows
        )

    @torch.no_grad()
    def _in_batches(self, run: Callable[..., Tensor], rows: Sequence[Encoded]) -> np.ndarray:
        device, found = self.marks.device, dict[int, np.ndarray]()
        for group in by_length([len(row.ids) for row in rows], _BATCH_TOKENS):
            batch = Batch.of([rows[row].ids for row in group]).to(device)
            marks = pad([rows[row].marks for row in group], np.int64).to(device)
            found.update(zip(group, run(batch.ids, batch.real, marks).cpu().numpy(), strict=True))
        return np.array([found[row] for row in range(len(rows))])


def _mean(states: Tensor, real: Tensor) -> Tensor:
    return (states.float() * real[..., None]).sum(1) / real.sum(1, keepdim=True)
