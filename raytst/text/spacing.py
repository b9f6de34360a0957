"""Pre-tokenised text, such as "we did n't go .", as people would space it, and back."""

import regex

_CLITIC = r"(?:n['’]t|['’] ?(?:s|m|re|ve|d|ll|t))\b"
_LOOSE = regex.compile(
    rf"(?<=\S) (?={_CLITIC}|[.,!?;:]+(?:\s|$))|(?<=\w['’]) (?=(?:s|t|m|re|ve|ll)\b)"
)
_ATTACHED = regex.compile(rf"(?<=\w)(?={_CLITIC})|(?<=[^.,!?;:])(?=[.,!?;:]+$)")
_JOINT = "\0"


def naturally_spaced(text: str) -> str:
    return _LOOSE.sub("", text)


def spaced_like(source: str, text: str) -> str:
    """`text`, pre-tokenised if `source` is. A word that both have is spaced as in `source`."""
    if not _LOOSE.search(source):
        return text
    spellings = {
        word.replace(_JOINT, ""): word.replace(_JOINT, " ")
        for word in _LOOSE.sub(_JOINT, source).split()
    }
    return " ".join(spellings.get(word) or _ATTACHED.sub(" ", word) for word in text.split())
