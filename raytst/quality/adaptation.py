"""Fit the judge to a corpus's own styles, from examples of each. Its network does not change."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from raytst import english
from raytst.corpus.splits import text_key
from raytst.quality.base import Case
from raytst.quality.judge import LearntJudge
from raytst.quality.profile import Linear, Profile, StyleProfile, sigmoid

_EXAMPLES = 3000  # over all styles, for the probes
_TRIED = 320  # over all styles, to find whether the network knows a style
_CHARACTERS = 300  # of an example
_KNOWN_AUC, _ALIAS_AUC = 0.75, 0.85  # under the style's own name, and under another
_LEFT_ALONE = 0.02  # the share of other styles' texts that may be taken for settled
_CONFUSED = 0.05  # the share of texts that may be taken for the wrong style
_LEAST = 3  # examples of a style, and of the others together

Progress = Callable[[str, int, int], None]


def adapted(
    judge: LearntJudge,
    examples: Mapping[str, Iterable[str]],
    progress: Progress = lambda *_: None,
) -> Profile:
    """A style that the network tells apart under one of its names is read as that one.

    So a corpus's `1` may become `positive`. Any other style gets a probe: a logistic regression.
    So does one that is narrower than the style that it is read as, as a house voice is.
    """
    texts = {
        style: [t[:_CHARACTERS] for t in heapq.nsmallest(_EXAMPLES // len(examples), own, text_key)]
        for style, own in examples.items()
    }
    tried = {style: own[: max(20, _TRIED // len(texts))] for style, own in texts.items()}
    stays: dict[str, np.ndarray] = {}  # by the network's name: of each text in `tried`

    def stays_as(name: str) -> np.ndarray:
        if name not in stays:
            progress("adapting the judge", len(stays), len(english.STYLES) + 1)
            cases = [Case(text, text, name) for own in tried.values() for text in own]
            features = judge.network.read(list(map(judge.network.encode, cases)))
            stays[name] = sigmoid(judge.network.logits(features)[:, -1])
        return stays[name]

    styles, vectors = {}, None
    for style in texts:
        is_own = _is_of(style, texts)
        if min(is_own.sum(), (~is_own).sum()) < _LEAST:
            continue
        if name := _known_as(style, _is_of(style, tried), stays_as):
            others = stays_as(name)[~_is_of(style, tried)]
            styles[style] = StyleProfile(name, _settled(others, judge.profile))
            if name == style or not _is_narrower(style, tried, stays_as(name), judge):
                continue
        if vectors is None:
            vectors = judge.network.embed([text for own in texts.values() for text in own])
        probe = _probe(vectors, is_own)
        settled = _settled(sigmoid(probe(vectors[~is_own])), judge.profile)
        styles[style] = StyleProfile(name or style, settled, probe)
    progress("adapting the judge", 1, 1)
    return replace(judge.profile, styles=judge.profile.styles | styles)


def _is_of(style: str, texts: Mapping[str, Sequence[str]]) -> np.ndarray:
    return np.array([name == style for name, own in texts.items() for _ in own], bool)


def _known_as(style: str, is_own: np.ndarray, stays_as: Callable[[str], np.ndarray]) -> str | None:
    from sklearn.metrics import roc_auc_score

    if style in english.STYLES and roc_auc_score(is_own, stays_as(style)) >= _KNOWN_AUC:
        return style
    # The style's own texts must also pass under that name, and the others fail.
    fits = {
        name: np.mean([(chances[is_own] >= 0.5).mean(), (chances[~is_own] < 0.5).mean()])
        for name in english.STYLES
        if roc_auc_score(is_own, chances := stays_as(name)) >= _ALIAS_AUC
    }
    best = max(fits, key=fits.__getitem__, default=None)
    return best if best and fits[best] >= _KNOWN_AUC else None


def _is_narrower(
    style: str, texts: Mapping[str, Sequence[str]], stays: np.ndarray, judge: LearntJudge
) -> bool:
    """Whether the network takes other texts for this style's, and a probe all but never does.

    The probe is fitted to every second text and tried on the rest, and then the other way round.
    """
    is_own = _is_of(style, texts)
    if (stays[~is_own] >= 0.5).mean() <= _CONFUSED:
        return False
    vectors = judge.network.embed([text for own in texts.values() for text in own])
    odd, taken = np.arange(len(is_own)) % 2 == 1, np.zeros(len(is_own), bool)
    for half in (odd, ~odd):
        taken[half] = _probe(vectors[~half], is_own[~half])(vectors[half]) > 0
    return bool(max(taken[~is_own].mean(), (~taken[is_own]).mean()) <= _CONFUSED)


def _probe(vectors: np.ndarray, is_own: np.ndarray) -> Linear:
    from sklearn.linear_model import LogisticRegression

    mean, spread = vectors.mean(0), vectors.std(0) + 1e-3
    fit = LogisticRegression(C=0.05, class_weight="balanced", max_iter=300)
    weights = fit.fit((vectors - mean) / spread, is_own).coef_[0] / spread
    return Linear(float(fit.intercept_[0] - weights @ mean), weights.tolist())


def _settled(others: np.ndarray, profile: Profile) -> float:
    return max(profile.settled, float(np.quantile(others, 1 - _LEFT_ALONE, method="higher")) + 1e-4)
