"""Choose among a method's candidates by their estimated quality."""

import itertools
from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from raytst.methods.base import Segment
from raytst.quality.estimate import Case
from raytst.quality.estimator import Estimator
from raytst.rewriter.records import Sentence, Version
from raytst.text.edits import apply_edits

_GOOD_ENOUGH = 0.8  # from here on, a second look rarely finds better
_CANDIDATES = 8  # further ones that are judged for a sentence, at most
_STRONGER = 0.3  # the strength that a second search adds


def rank(
    sentences: Sequence[Sentence],
    needed: Set[int],
    estimator: Estimator,
    generate: Callable[[Sequence[Segment]], list[list[Version]]],
) -> None:
    """Judge each sentence's best, and its other candidates if that falls short or they are wanted.

    `needed` has the ids of the sentences that were not in their target style already.
    """
    judged = _judged(estimator, sentences, [[sentence.best] for sentence in sentences])
    for sentence, (best,) in zip(sentences, judged, strict=True):
        sentence.best = best
    open_ = [s for s in sentences if id(s) in needed and s.best.estimate and _wants_more(s)]
    searches = [
        replace(s.segment, strength=min(1, s.segment.strength + more), count=count, varied=True)
        for s in open_
        for more, count in ((0, max(_CANDIDATES // 2 + 1, s.segment.count)), (_STRONGER, 4))
    ]
    found = generate(searches)
    pools = [_pool(s, found[2 * row : 2 * row + 2]) for row, s in enumerate(open_)]
    for sentence, pool in zip(open_, _judged(estimator, open_, pools), strict=True):
        sentence.best, *sentence.others = sorted([sentence.best, *pool], key=lambda v: -_usable(v))


def _usable(version: Version) -> float:
    return version.estimate.usable if version.estimate else 0.0


def _wants_more(sentence: Sentence) -> bool:
    request = sentence.request
    enough = max(_GOOD_ENOUGH, request.min_quality or 0)
    return request.n_best > 1 or _usable(sentence.best) < enough


def _pool(sentence: Sentence, searches: list[list[Version]]) -> list[Version]:
    """The different candidates, each search's best first. Those that reach the style lead."""
    turns = itertools.chain.from_iterable(itertools.zip_longest(*searches, sentence.others))
    by_text = {
        apply_edits(sentence.segment.text, version.edits): version
        for version in turns
        if version and version.edits
    }
    by_text.pop(apply_edits(sentence.segment.text, sentence.best.edits), None)
    ordered = sorted(by_text.values(), key=lambda version: not sentence.reaches_target(version))
    return ordered[: max(_CANDIDATES, sentence.request.n_best)]


def _judged(
    estimator: Estimator, sentences: Sequence[Sentence], versions: list[list[Version]]
) -> list[list[Version]]:
    cases = [
        Case(s.segment.text, apply_edits(s.segment.text, version.edits), s.segment.target)
        for s, several in zip(sentences, versions, strict=True)
        for version in several
    ]
    estimates = iter(estimator.estimate(cases))
    return [[v._replace(estimate=next(estimates)) for v in several] for several in versions]
