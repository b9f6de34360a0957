"""The pretrained judges: which they are, where they come from, and what they can read."""

import itertools
import os
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from raytst.corpus.corpus import Corpus
from raytst.errors import UserError, import_extra
from raytst.networks.pretrained import files_of, load_pretrained, open_packed, position_limit
from raytst.networks.tokenizer import bare_tokenizer
from raytst.quality.reading import Words, by_word, in_batches, pieces_of

FOLDER_VARIABLE = "RAYTST_JUDGES"  # a folder with a copy of each, where the hub is out of reach
# By their part in the estimate. The shipped calibration holds for these and no others.
JUDGES = {
    "entailment": ("cross-encoder/nli-deberta-v3-xsmall", "AutoModelForSequenceClassification"),
    "similarity": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "language": ("HuggingFaceTB/SmolLM2-135M", "AutoModelForCausalLM"),
}
MOST_ROWS = 20_000  # of each style, that the judges are adapted to
_REACH = 48  # pieces
_SAMPLE = 500  # training rows, whose language is the corpus's
_FOREIGN = 20.0  # nats by which another language must be likelier than English


def fetch() -> dict[str, bytes]:
    """Each judge as a standard folder, in half precision."""
    files: dict[str, bytes] = {}
    for part in JUDGES:
        tokenizer, network = _download(part)
        if network.config.model_type == "deberta-v2":
            _shorten_reach(network)
        files |= files_of(network.half(), f"{part}/") | files_of(tokenizer, f"{part}/")
    return files


def _shorten_reach(network: Any) -> None:
    """DeBERTa projects all its 512 relative positions for each batch, which takes half its time.

    Sentences need few of them. Pieces that lie further apart are read as this far apart.
    """
    table, config = network.base_model.encoder.rel_embeddings, network.config
    middle = len(table.weight) // 2
    table.weight.data = table.weight.data[middle - _REACH : middle + _REACH].clone()
    config.position_buckets, config.max_relative_positions = -1, _REACH


def _download(part: str) -> tuple[Any, Any]:
    (name, head), folder = JUDGES[part], os.environ.get(FOLDER_VARIABLE)
    try:
        return load_pretrained(os.path.join(folder, name) if folder else name, head)
    except UserError as error:
        if isinstance(error.__cause__, ImportError):
            raise
        reason = str(error.__cause__).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"quality is unavailable: its judge {name} cannot be loaded ({reason}). Connect to "
            f"the Hugging Face hub, or set {FOLDER_VARIABLE} to a folder that holds {name}."
        ) from error


class Judge:
    """A frozen network and its tokenizer. Each kind reads texts as lists of plain words."""

    part: ClassVar[str]

    def __init__(self, files: Mapping[str, bytes]) -> None:
        network = open_packed(files, f"{self.part}/", JUDGES[self.part][1])
        self.network = network.eval().requires_grad_(False)
        self.tokenizer = bare_tokenizer(files[f"{self.part}/tokenizer.json"].decode())

    @cached_property
    def ends(self) -> list[int]:
        """The marks that an encoder wants before and after a text."""
        return list(self.tokenizer.encode("").ids)


class Entailment(Judge):
    part = "entailment"

    def __call__(self, pairs: Sequence[tuple[Words, Words]]) -> dict[str, np.ndarray]:
        """The chances of entailment, contradiction and neutral, from the first to the second."""
        (first, last), network = self.ends, self.network
        sides = ([pieces_of(self.tokenizer, words).ids for words in pair] for pair in pairs)
        found = in_batches(
            lambda ids, mask: network(ids, mask).logits.softmax(-1).cpu().numpy(),
            [[first, *premise, last, *hypothesis, last] for premise, hypothesis in sides],
            network.device,
        )
        return {
            name: np.array([p[i] for p in found]) for name, i in network.config.label2id.items()
        }


class Similarity(Judge):
    part = "similarity"

    def fits(self, words: Words) -> bool:
        return len(pieces_of(self.tokenizer, words).ids) + 2 <= position_limit(self.network)

    def __call__(self, texts: Sequence[Words]) -> list[np.ndarray]:
        """Each word's vector, in its sentence: [words, width]."""
        pieces, (first, last) = [pieces_of(self.tokenizer, words) for words in texts], self.ends
        states = in_batches(
            lambda ids, mask: self.network(ids, mask).last_hidden_state[:, 1:].cpu().numpy(),
            [[first, *each.ids, last] for each in pieces],
            self.network.device,
        )
        return list(map(by_word, texts, pieces, states))


class Language(Judge):
    part = "language"

    def __call__(self, texts: Sequence[Words]) -> list[np.ndarray]:
        """Each word's surprise, in nats. The text is read as a quotation, as reviews are met."""

        def surprise(ids: Tensor, mask: Tensor) -> np.ndarray:
            logits = self.network(ids[:, :-1], use_cache=False).logits  # [batch, time, pieces]
            losses = cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
            return losses.view(len(ids), -1).cpu().numpy()

        quote = self.tokenizer.encode('"', add_special_tokens=False).ids[-1]
        pieces = [pieces_of(self.tokenizer, _capitalised(words)) for words in texts]
        found = in_batches(surprise, [[quote, *each.ids] for each in pieces], self.network.device)
        return list(map(by_word, texts, pieces, found))


def _capitalised(words: Words) -> Words:
    return [
        word.capitalize() if not place or word.partition("'")[0] == "i" else word
        for place, word in enumerate(words)
    ]


def check_available(corpus: Corpus) -> None:
    try:
        import_extra("transformers", "pretrained")
        import_extra("py3langid", "pretrained")
    except UserError as error:
        raise UserError(f"quality is unavailable: {error}") from None
    rows = itertools.islice((row for row in corpus.rows() if row.split == "train"), _SAMPLE)
    if language := foreign_language(" ".join(row.text[:200] for row in rows)):
        raise UserError(
            f"quality is unavailable: its judges know only English, and {corpus.name} seems to be "
            f"in another language ({language!r})."
        )
    for part in JUDGES:
        _download(part)


def foreign_language(text: str) -> str | None:
    """Its code, if the text is clearly not English. A few words are seldom clear."""
    scores = dict(_identifier().rank(text.lower()))
    best: str = max(scores, key=scores.__getitem__)
    return best if scores[best] - scores["en"] > _FOREIGN else None


@cache
def _identifier() -> Any:
    langid = import_extra("py3langid.langid", "pretrained")
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
