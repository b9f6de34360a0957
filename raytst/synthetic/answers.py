"""From what a large model said to the rewrite in it."""

import regex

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
