"""The scripts that text is written in, as Unicode names them: LATIN, CYRILLIC, CJK."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

_RARE = 0.02  # of all letters: a script with less is that of a few names


def script_of(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def scripts_of(texts: Iterable[str]) -> list[str]:
    counts = Counter[str]()
    for letter, count in Counter("".join(texts)).items():
        counts[script_of(letter)] += count * letter.isalpha()
    return sorted(script for script, count in counts.items() if count > _RARE * counts.total())
