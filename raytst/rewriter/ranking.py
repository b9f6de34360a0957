"""Have a judge read each sentence's rewrites, and choose among them by its verdicts."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from raytst.methods.base import DEFAULT_STRENGTH
from raytst.quality.base import Case, Judge
from raytst.rewriter.proposer import Proposer
from raytst.rewriter.records import Sentence, Version
from raytst.rewriter.undoing import cautious

_GOOD_ENOUGH = 0.9  # from here on, a look at further candidates rarely finds a better one
_AT_ONCE = 8  # candidates of a word method that are judged before the best is looked at again
_STRONGER, _OF_STRONGER = 0.3, 4  # the strength that its second search adds, and its candidates
_CHANGE = 6.0  # nats for changing all of a sentence, times the strength less the default


def rewrite_by_judge(
    sentences: Sequence[Sentence], proposer: Proposer, judge: Judge
) -> list[Sentence]:
    """For a generator, whose beam gives several candidates at once. Returns those searched."""
    for sentence, (source,) in zip(
        sentences, judged(judge, sentences, [[s.source] for s in sentences]), strict=True
    ):
        sentence.best = sentence.source = source
        sentence.is_readable = source.verdict is not None
    screens = proposer.model.settings.screen
    pending = [
        s for s in sentences if s.source.verdict and not (screens and s.source.verdict.settled)
    ]
    beams = proposer.versions([sentence.segment for sentence in pending])
    changed = [[version for version in beam if version.edits] for beam in beams]
    for sentence, beam, own in zip(pending, beams, changed, strict=True):
        # A source that passes stays if the generator agrees, or if others can carry the style.
        is_alone = sentence.segment.text == sentence.request.text.strip()
        stays = sentence.source.passes and not (is_alone and beam and beam[0].edits)
        sentence.best, sentence.others = (
            (sentence.source, []) if stays or not own else (own[0], own[1:])
        )
    rewritten = [sentence for sentence in pending if sentence.best.edits]
    judge_best(rewritten, judge)
    _choose([s for s in rewritten if _wants_more(s)], judge)
    _try_cautious([s for s in rewritten if not _is_good_enough(s)], judge)
    for sentence in rewritten:
        if sentence.source.chance >= _GOOD_ENOUGH and not sentence.best.passes:
            sentence.best, sentence.others = sentence.source, [sentence.best, *sentence.others]
    return pending


def _try_cautious(sentences: Sequence[Sentence], judge: Judge) -> None:
    """Undoing a change cannot help a rewrite that lacks the style, so that is not tried."""
    doubted = [s for s in sentences if s.best.verdict and s.best.verdict.style >= 0.5]
    for sentence in doubted:
        known = {sentence.text_of(version) for version in sentence.others}
        for edits in cautious(sentence.segment.text, sentence.best.edits):
            version = sentence.best._replace(edits=edits, verdict=None)
            sentence.others += [version] * (sentence.text_of(version) not in known)
    _choose(doubted, judge)


def judge_best(sentences: Sequence[Sentence], judge: Judge) -> None:
    for sentence, (best,) in zip(
        sentences, judged(judge, sentences, [[s.best] for s in sentences]), strict=True
    ):
        sentence.best = best


def search_further(sentences: Sequence[Sentence], proposer: Proposer, judge: Judge) -> None:
    """For a word method, whose further candidates cost further searches."""
    pending = [s for s in sentences if s.best.verdict and _wants_more(s)]
    waiting = list(zip(pending, _further(pending, proposer), strict=True))
    for sentence in pending:
        sentence.others = []
    while waiting:
        for sentence, versions in waiting:
            sentence.others += versions[:_AT_ONCE]
        _choose([sentence for sentence, _ in waiting], judge)
        waiting = [(s, rest) for s, own in waiting if (rest := own[_AT_ONCE:]) and _wants_more(s)]


def _further(sentences: Sequence[Sentence], proposer: Proposer) -> list[list[Version]]:
    """Those that the method's own classifier believes come first."""
    most = proposer.model.further_candidates
    segments = [sentence.segment for sentence in sentences]
    varied = [
        replace(s, count=max(most - _OF_STRONGER + 1, s.count), varied=True) for s in segments
    ]
    stronger = [
        replace(s, strength=min(1, s.strength + _STRONGER), count=_OF_STRONGER) for s in segments
    ]
    found = []
    for sentence, *searches in zip(
        sentences, proposer.versions(varied), proposer.versions(stronger), strict=True
    ):
        turns = itertools.zip_longest(*searches, sentence.others)
        by_text = {sentence.text_of(v): v for v in itertools.chain(*turns) if v and v.edits}
        by_text.pop(sentence.text_of(sentence.best), None)
        ordered = sorted(by_text.values(), key=lambda version: not version.in_style)
        found.append(ordered[: max(most, sentence.request.n_best)])
    return found


def _is_good_enough(sentence: Sentence) -> bool:
    request, verdict = sentence.request, sentence.best.verdict
    enough = max(_GOOD_ENOUGH, request.min_quality or 0)
    return bool(verdict and verdict.acceptable >= enough and request.strength == DEFAULT_STRENGTH)


def _wants_more(sentence: Sentence) -> bool:
    return sentence.request.n_best > 1 or not _is_good_enough(sentence)


def _choose(sentences: Sequence[Sentence], judge: Judge) -> None:
    """A first candidate that is good enough stays first, so that `n_best` does not change it."""
    pools = judged(judge, sentences, [sentence.others for sentence in sentences])
    for sentence, pool in zip(sentences, pools, strict=True):
        first = [sentence.best] if _is_good_enough(sentence) else []
        rest = sorted(
            pool if first else [sentence.best, *pool],
            key=lambda v: _rank(sentence, v),
            reverse=True,
        )
        sentence.best, *sentence.others = first + rest


def _rank(sentence: Sentence, version: Version) -> tuple[bool, float]:
    """Those that pass come first. Among them, strength prefers more change or less."""
    chance = version.chance
    changed = sum(max(e.end - e.start, len(e.replacement)) for e in version.edits)
    change = (sentence.request.strength - DEFAULT_STRENGTH) * changed / len(sentence.segment.text)
    passes = version.passes and chance >= (sentence.request.min_quality or 0)
    return passes, math.log(chance + 1e-6) + version.preference + _CHANGE * change


def judged(
    judge: Judge, sentences: Sequence[Sentence], versions: list[list[Version]]
) -> list[list[Version]]:
    """A version that has its verdict is not read again."""
    cases = [
        Case(sentence.segment.text, sentence.text_of(version), sentence.request.to)
        for sentence, several in zip(sentences, versions, strict=True)
        for version in several
        if not version.verdict
    ]
    verdicts = iter(judge.verdicts(cases))
    return [
        [version if version.verdict else version.with_verdict(next(verdicts)) for version in own]
        for own in versions
    ]
