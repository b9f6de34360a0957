"""The content metrics of SA-MLM's Table 12, each between an output and its source."""

import shutil
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raytst.errors import UserError, import_extra
from raytst.evaluation.scores import Statistics
from raytst.storage import Location
from raytst.tables.lines import TextFile

Vectors = Callable[[set[str]], Mapping[str, np.ndarray]]
_Captions = dict[int, list[str]]


def _captions(texts: Sequence[str]) -> _Captions:
    return {row: [text.replace("|", "/")] for row, text in enumerate(texts)}  # METEOR's separator


def rouge_and_cider(outputs: Sequence[str], sources: Sequence[str]) -> Statistics:
    """By the COCO caption scorers, whose figures the paper's are."""
    rouge = import_extra("pycocoevalcap.rouge.rouge", "research").Rouge()
    cider = import_extra("pycocoevalcap.cider.cider", "research").Cider()
    pair = _captions(sources), _captions(outputs)
    return {"rouge_l": rouge.compute_score(*pair)[1], "cider": cider.compute_score(*pair)[1]}


class Meteor:
    """METEOR 1.5. Its score pools counts over all sentences, so it has no interval here."""

    def __init__(self) -> None:
        module = import_extra("pycocoevalcap.meteor.meteor", "research")
        if not shutil.which("java"):
            raise UserError("METEOR runs on Java. Install it, for example: apt install default-jre")
        self._scorer = module.Meteor()

    def __call__(self, outputs: Sequence[str], sources: Sequence[str]) -> float:
        return float(self._scorer.compute_score(_captions(sources), _captions(outputs))[0])


def embedding_similarities(
    outputs: Sequence[str], sources: Sequence[str], vectors: Vectors
) -> Statistics:
    """Cosines of mean vectors and of vector extrema, and greedy matching in both directions."""
    known = vectors({word for text in (*outputs, *sources) for word in text.split()})
    scores = np.zeros((len(outputs), 3))
    for row, pair in enumerate(zip(outputs, sources, strict=True)):
        a, b = (np.array([known[word] for word in text.split() if word in known]) for text in pair)
        if len(a) and len(b):
            cosines = _unit(a) @ _unit(b).T
            scores[row] = (
                _unit(a.mean(0)) @ _unit(b.mean(0)),
                _unit(_extrema(a)) @ _unit(_extrema(b)),
                (cosines.max(0).mean() + cosines.max(1).mean()) / 2,
            )
    return dict(
        zip(("embedding_average", "vector_extrema", "greedy_matching"), scores.T, strict=True)
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    unit: np.ndarray = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit


def _extrema(vectors: np.ndarray) -> np.ndarray:
    return np.where(vectors.max(0) >= -vectors.min(0), vectors.max(0), vectors.min(0))


def vectors_from_file(file: Location) -> Vectors:
    """GloVe's text format: a word and its numbers on each line."""

    def look_up(wanted: set[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for number, line in enumerate(TextFile(file), 1):
            word, _, rest = line.partition(" ")
            if word in wanted and word not in found and " " in rest.strip():
                try:
                    vector = np.array(rest.split(), float)
                    found[word] = vector.reshape(next(iter(found.values()), vector).shape)
                except ValueError:
                    raise UserError(
                        f"{file}, line {number}: is not a word vector like the others. Mend it."
                    ) from None
        if not found:
            raise UserError(f"{file}: has none of the words. Give vectors in GloVe's text format.")
        return found

    return look_up
