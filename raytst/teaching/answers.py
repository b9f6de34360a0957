"""From what a teacher said to a rewrite, or to the reason for dropping it."""

from typing import NamedTuple

import regex

from raytst.text.prose import prose_tokens

_THINKING = regex.compile(r"\s*<think>.*?</think>", regex.DOTALL)
_PREAMBLE = regex.compile(
    r"(?:(?:sure|certainly|of course|okay)\b[!.,]\s*)?\**[^\n:]{0,60}?"
    r"\b(?:here(?:['’]s| is)|rewrit\w+|revised|version)\b[^\n:]{0,80}:\**\s+",
    regex.IGNORECASE,
)
_REMARK = regex.compile(r"\s*(?:\n\s*\n|[\n(]\s*\(?Note:).*", regex.DOTALL)
_WRAPPED = regex.compile(
    r'(?|```\w*\n(.*)\n```|"(.*)"|“(.*)”|«(.*)»|「(.*)」|\'(.*)\')', regex.DOTALL
)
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


class Answer(NamedTuple):
    text: str
    fault: str = ""  # one that the teacher or its API stated
    tokens_in: int = 0
    tokens_out: int = 0
    quality: dict[str, float] | None = None  # in a judge's answer


def cleaned(source: str, answer: str) -> str:
    """Less the talk and the quotes around it. What the source has too is part of the text."""
    text = _THINKING.sub("", answer, count=1).strip()
    if (preamble := _PREAMBLE.match(text)) and (":" not in source or "\n" in preamble[0]):
        text = text[preamble.end() :]
    if not _REMARK.search(source):
        text = _REMARK.sub("", text)
    if (wrapped := _WRAPPED.fullmatch(text)) and text[0] not in source[:1] + wrapped[1]:
        text = wrapped[1]
    return (text if "\\" in source else text.replace("\\'", "'")).strip()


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
