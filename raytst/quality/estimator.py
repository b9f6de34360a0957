"""The judges and their calibration, as a model folder holds them."""

import heapq
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import NoReturn, Self

import numpy as np
import torch
from scipy.special import expit

from raytst.corpus.splits import text_key
from raytst.errors import UserError
from raytst.model_folder import Card, read_files
from raytst.networks.products import for_inference
from raytst.quality.calibration import Calibration, Features
from raytst.quality.corpus_judge import CorpusJudge
from raytst.quality.estimate import QUESTIONS, Case, Estimate
from raytst.quality.features import Evidence, Side
from raytst.quality.judges import MOST_ROWS, Entailment, Language, Similarity, foreign_language
from raytst.quality.lexicon import Lexicon
from raytst.quality.reading import Words, plain_words
from raytst.quality.spoiling import Spoiler
from raytst.storage import Location

CALIBRATION, _JUDGE, _CORPUS = "calibration.json", "judge.safetensors", "corpus.json"
_MOST_WORDS = 300  # on one side of a case
_ROW_WORDS = 64  # of each row that the judge learns from
_SWAPS = 100
# The share of swapped style words that contradict, from styles that never do to those that always
# do. On dev, sentiment gave 0.7, Shakespeare's English 0.3 and toxicity 0.15.
_OPPOSED = (0.35, 0.6)


def adapted(
    pretrained: Mapping[str, bytes],
    texts: Iterable[Iterable[str]],
    device: str,
    progress: Callable[[str, int, int], None],
) -> dict[str, bytes]:
    """The rest of an estimator's files, from each style's training texts."""
    sentences = [
        [plain_words(text)[:_ROW_WORDS] for text in heapq.nsmallest(MOST_ROWS, own, key=text_key)]
        for own in texts
    ]
    lexicon, base = Lexicon.of(sentences), Entailment(pretrained)
    spoiler = Spoiler(sentences, lexicon)
    torch.manual_seed(0)
    base.network.to(device)
    judge = CorpusJudge(base, len(sentences)).to(device)
    judge.learn(spoiler, sum(lexicon.sizes), progress)
    swaps = list(itertools.islice(spoiler.swaps(30 * _SWAPS), _SWAPS))
    contradicted = base(swaps)["contradiction"].mean() if swaps else 0
    corpus = {"lexicon": asdict(lexicon), "opposed": np.interp(contradicted, _OPPOSED, (0, 1))}
    return {
        _JUDGE: judge.save(),
        _CORPUS: json.dumps(corpus).encode(),
        CALIBRATION: Calibration.shipped().save(),
    }


def missing(model: object = "MODEL") -> NoReturn:
    raise UserError(
        "quality is unavailable: this model has no estimate. Train with --quality, or add one: "
        f"raytst calibrate {model} --corpus CORPUS --out NEW_MODEL"
    )


class Estimator:
    def __init__(
        self, files: Mapping[str, bytes], styles: Sequence[str], device: torch.device | str
    ) -> None:
        self.styles, self.calibration = list(styles), Calibration.load(files[CALIBRATION])
        corpus = json.loads(files[_CORPUS])
        self._lexicon, self._opposed = Lexicon(**corpus["lexicon"]), corpus["opposed"]
        self._entailment = Entailment(files)
        self._similarity, self._language = Similarity(files), Language(files)
        judge = CorpusJudge(self._entailment, len(styles)).restore(files[_JUDGE])
        self._judge = for_inference(judge.to(device))
        for pretrained in (self._entailment, self._similarity, self._language):
            for_inference(pretrained.network.to(device))

    @classmethod
    def of_model(cls, folder: Location, card: Card, device: torch.device | str) -> Self:
        if not card.has_quality:
            missing()
        return cls(read_files(folder, card, quality=True), card.styles, device)

    def estimate(self, cases: Sequence[Case]) -> list[Estimate | None]:
        """None for a case that the judges cannot read."""
        found: list[Estimate | None] = [None] * len(cases)
        rows, features = self.features(cases)
        chances = self.calibration.chances(features) if rows else {}
        for place, row in enumerate(rows):
            style, meaning, language = (float(chances[name][place]) for name in QUESTIONS)
            found[row] = Estimate(style, meaning, language, changed=True)
        copies = {}
        for row, case in enumerate(cases):
            if not case.rewrite.strip():
                found[row] = Estimate(0.0, 0.0, 0.0, changed=True)
            elif (sides := self._sides(case)) and sides[0] == sides[1]:
                copies[row] = sides[0]
        for row, reading in zip(copies, self._judge.read([*copies.values()]), strict=True):
            present, target = expit(reading.styles.astype(float)), cases[row].target or 0
            clear = float(1 - np.delete(present, target).max())
            found[row] = Estimate(
                float(present[target]) * clear, 1.0, 1.0, False, min(1, 2 * clear)
            )
        return found

    def features(self, cases: Sequence[Case]) -> tuple[list[int], Features]:
        """The places of the cases that can be read and are no copies, and their features."""
        readable = {row: sides for row, case in enumerate(cases) if (sides := self._sides(case))}
        pairs = {row: sides for row, sides in readable.items() if sides[0] != sides[1]}
        texts = [words for pair in pairs.values() for words in pair]
        implied = self._entailment([way for a, b in pairs.values() for way in ((a, b), (b, a))])
        implies = (dict(zip(implied, p, strict=True)) for p in zip(*implied.values(), strict=True))
        seen = list(map(Side, texts, self._judge.read(texts), self._similarity(texts), implies))
        found = [
            Evidence(
                a, b, surprise, cases[row].target or 0, self._lexicon, self._opposed
            ).features()
            for row, a, b, surprise in zip(
                pairs, seen[::2], seen[1::2], self._language(texts[1::2]), strict=True
            )
        ]
        names = found[0] if found else ()
        return list(pairs), {n: np.array([each[n] for each in found], float) for n in names}

    def _sides(self, case: Case) -> tuple[Words, Words] | None:
        sides = plain_words(case.source), plain_words(case.rewrite)
        for text, words in zip(case[:2], sides, strict=True):
            too_long = len(words) > _MOST_WORDS or not self._similarity.fits(words)
            if not text.strip() or too_long or foreign_language(" ".join(words)):
                return None
        return sides
