"""Why a teacher's answer is no rewrite of its source, where that shows without a judge."""

import regex

from raytst.text.prose import prose_tokens

_REFUSAL = regex.compile(
    r"\bI(?:['’]m| am| will| do| must)? ?(?:can ?not|can['’]t|won['’]t|unable to|not able to|not|"
    r"decline to) (?:be able to )?(?P<act>help|assist|write|rewrite|rephrase|create|generate|"
    r"provide|produce|fulfil+|comply|engage|continue with|do that)\b"
    r"|\b(?P<act>as an AI|language model|help you with)\b",
    regex.IGNORECASE,
)
_LEAST_SHARE, _MOST_GROWTH, _SLACK = 0.25, 2, 8  # of a rewrite's words, against its source's
_FEW_WORDS, _LEAST_OVERLAP = 6, 0.15
_STEM = 4  # letters by which two words count as one


def fault_of(source: str, rewrite: str) -> str:
    """Why this is no rewrite of the source, if it is not.

    An answer that obeys an instruction in its source is far from it in length or in words.
    """
    (old, old_fixed), (new, new_fixed) = _words(source), _words(rewrite)
    if not new:
        return "empty"
    if any(m["act"].lower() not in source.lower() for m in _REFUSAL.finditer(rewrite)):
        return "a refusal"
    if old == new:
        return "a copy"
    if not _LEAST_SHARE * len(old) <= len(new) <= _MOST_GROWTH * len(old) + _SLACK:
        return "far longer or shorter"
    ours, theirs = ({word[:_STEM] for word in words} for words in (old, new))
    is_far = len(ours & theirs) < _LEAST_OVERLAP * min(len(ours), len(theirs))
    if not ours or (len(ours) >= _FEW_WORDS and is_far):
        return "unrelated"
    return "a new number or link" if new_fixed - old_fixed else ""


def _words(text: str) -> tuple[list[str], set[str]]:
    """Its words, and how its numbers, links and code are spelt."""
    tokens = [token for token in prose_tokens(text) if token.word[-1].isalnum() or token.fixed]
    fixed = {text[t.start : t.end].lower() for t in tokens if t.fixed and t.word[0] == "_"}
    return [token.word for token in tokens], fixed
