"""More cautious versions of a generator's rewrite, each with one of its changes undone.

A rewrite of a long sentence makes several changes, and its usual fault is in only one of them: a
wrong synonym, or a lost phrase. The other beams tend to share that fault.
"""

import regex

from raytst.text.edits import Edit, apply_edits

_CONTENT_WORD = regex.compile(r"\p{L}{4,}")
_STEM = 4  # letters by which two words count as one
_MOST = 4  # changes that are tried


def cautious(source: str, edits: list[Edit]) -> list[list[Edit]]:
    """The changes that lose most words are undone first. At least one change always remains."""
    changes, stems = _changes(source, edits), _stems(apply_edits(source, edits))
    if len(changes) < 2:
        return []
    lost = {}
    for place, change in enumerate(changes):
        own = _stems(source[change[0].start : change[-1].end])
        moved = own & stems - _stems(" ".join(edit.replacement for edit in change))
        if own - stems and not moved:  # a word that was moved would come back twice
            lost[place] = len(own - stems)
    return [
        [edit for change in changes if change is not changes[place] for edit in change]
        for place in sorted(lost, key=lambda place: -lost[place])[:_MOST]
    ]


def _changes(source: str, edits: list[Edit]) -> list[list[Edit]]:
    """Edits with no word between them are one change."""
    changes: list[list[Edit]] = []
    for edit in edits:
        if changes and not source[changes[-1][-1].end : edit.start].strip():
            changes[-1].append(edit)
        else:
            changes.append([edit])
    return changes


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _CONTENT_WORD.findall(text.lower())}
