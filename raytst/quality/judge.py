"""The learnt judge: its network, its profile, and the exact check of facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import regex
import torch

from raytst.networks.products import for_inference
from raytst.quality.base import Case, Judge, Verdict
from raytst.quality.facts import changes_a_fact
from raytst.quality.language import foreign_language
from raytst.quality.network import MOST_TOKENS, JudgeNetwork, plain
from raytst.quality.profile import Profile, logit, sigmoid
from raytst.storage import Location

_CHANGED_FACT = 0.01  # the most that a changed number, date or name leaves of the meaning
_FAMILIAR = 0.8  # if so many words are single tokens, a text is English without a closer look
_WORD = regex.compile(r"\p{L}+")


class Readings(NamedTuple):
    """Of several cases, before a team's strictness is applied."""

    features: np.ndarray  # [cases, width]
    chances: np.ndarray  # [cases, 4]: style, meaning, language and stays

    @property
    def usable(self) -> np.ndarray:
        return self.chances[:, :3].prod(1)


@dataclass(frozen=True)
class LearntJudge:
    network: JudgeNetwork
    profile: Profile

    @classmethod
    def load(cls, folder: Location, device: torch.device | str = "cpu") -> Self:
        with folder.local() as local:
            return cls(for_inference(JudgeNetwork.load(local).to(device)), Profile.load(local))

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict | None]:
        readable = [case for case in dict.fromkeys(cases) if self.can_read(case)]
        found: dict[Case, Verdict] = {}
        if readable:
            readings = self.read(readable)
            shift = self.profile.strictness(readings.features)
            usable = sigmoid(logit(readings.usable) + shift)
            rows = zip(readable, usable.tolist(), readings.chances.tolist(), strict=True)
            found = {case: self._verdict(case, *figures) for case, *figures in rows}
        empty = Verdict(0.0, 0.0, 0.0, 0.0, passes=False)
        return [
            empty if c.source.strip() and not c.rewrite.strip() else found.get(c) for c in cases
        ]

    def read(self, cases: Sequence[Case]) -> Readings:
        styles = [self.profile.of(case.to) for case in cases]
        named = (case._replace(to=style.read_as) for case, style in zip(cases, styles, strict=True))
        features = self.network.read(list(map(self.network.encode, named)))
        chances = sigmoid(self.network.logits(features).astype(float))
        probes = {row: style.probe for row, style in enumerate(styles) if style.probe}
        vectors = self.network.embed([cases[row].rewrite for row in probes])
        for (row, probe), vector in zip(probes.items(), vectors, strict=True):
            chances[row, [0, 3]] = sigmoid(probe(vector[None]))
        for row, case in enumerate(cases):
            if is_copy(case):
                chances[row, 1:3] = 1
            elif changes_a_fact(case.source, case.rewrite):
                chances[row, 1] = min(chances[row, 1], _CHANGED_FACT)
        return Readings(features, chances)

    def _verdict(self, case: Case, usable: float, chances: list[float]) -> Verdict:
        style, meaning, language, stays = chances
        if is_copy(case):
            settled = stays >= self.profile.of(case.to).settled
            return Verdict(usable, style, meaning, language, stays >= 0.5, stays, settled)
        passes = usable >= self.profile.threshold and meaning > _CHANGED_FACT
        return Verdict(usable, style, meaning, language, passes)

    def can_read(self, case: Case) -> bool:
        sides = [plain(side) for side in case[:2]]
        sizes = [len(self.network.tokenizer.encode(side).ids) for side in sides]
        return all(sides) and sum(sizes) <= MOST_TOKENS and not any(map(self._is_foreign, sides))

    def _is_foreign(self, text: str) -> bool:
        """The language identifier takes a second to load, so it is asked only in doubt."""
        words, known = _WORD.findall(text), self.network.tokenizer.token_to_id
        familiar = sum(word.isascii() and known(f"▁{word}") is not None for word in words)
        return familiar < _FAMILIAR * len(words) and bool(foreign_language(text))


def open_judge(folder: Location, device: torch.device | str) -> Judge:
    return LearntJudge.load(folder, device)


def is_copy(case: Case) -> bool:
    """But for case, spacing and a last full stop, which the rubric ignores."""
    return plain(case.source).removesuffix(".") == plain(case.rewrite).removesuffix(".")
