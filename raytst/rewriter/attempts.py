"""Rewrite by a method's own style classifier, trying harder where it is not convinced."""

from collections.abc import Sequence
from dataclasses import replace

from raytst.rewriter.proposer import Proposer
from raytst.rewriter.records import Sentence

_TINY = 12  # sentences


def rewrite_by_classifier(sentences: Sequence[Sentence], proposer: Proposer) -> list[Sentence]:
    """Returns those that needed work. The rest were in their target style already."""
    model = proposer.model
    settings = model.settings
    pending = [
        sentence
        for sentence in sentences
        if sentence.best.score < model.settled(sentence.segment.target) or not settings.screen
    ]
    needed, attempts = pending, range(settings.attempts)
    while pending and attempts:
        # A tiny batch costs nearly as much as a small one, so the last few retry all at once.
        count = len(attempts) if attempts[0] and len(attempts) * len(pending) <= _TINY else 1
        _attempt(pending, attempts[:count], proposer)
        pending, attempts = (
            [s for s in pending if s.best.score < settings.convincing],
            attempts[count:],
        )
    return needed


def _attempt(sentences: list[Sentence], attempts: range, proposer: Proposer) -> None:
    """Take a method's best if it is the first, or clearly nearer the target than the last."""
    settings = proposer.model.settings
    tries = [(attempt, sentence) for attempt in attempts for sentence in sentences]
    segments = [
        replace(s.segment, strength=min(1.0, s.segment.strength + settings.escalation * attempt))
        for attempt, s in tries
    ]
    for (attempt, sentence), versions in zip(tries, proposer.versions(segments), strict=True):
        unscreened = not attempt and (proposer.model.open_vocabulary or not settings.screen)
        if versions and (unscreened or sentence.best.score < settings.convincing):
            gain = versions[0].score - sentence.best.score
            if unscreened or gain > (settings.least_gain if sentence.best.edits else 0):
                sentence.best, versions[0] = versions[0], sentence.best
            sentence.others += versions
