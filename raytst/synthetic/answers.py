"""From a large model's answer to the rewrite in it.

The answer was asked for as JSON. Where it came as plain text, the source decides what belongs:
only what the source has no counterpart for is taken off. What stays in doubt is left whole, for
`faults` and the judge to turn down.
"""

import json
from typing import Any

import regex

from raytst.synthetic.faults import content_words, lines_of, sentences_in, speaks_of_task

# The marks of chat templates, which some servers let through.
_THINKING = regex.compile(r"(?is).*(</think(?:ing)?>|\[/THINK\]|<\|channel\|>final<\|message\|>)")
_END_TOKEN = regex.compile(r"<[|｜][\w▁]+[|｜]>|<end_of_turn>|<eos>|</s>")
_JSON_START = regex.compile(r'\{\s*"rewrite"\s*:')
_LABEL = regex.compile(r"([^\n:]{1,120}):[*_]*\s+")
_REMARK = regex.compile(r"\s*\([^()]*\)$")
_FENCED = regex.compile(r"(?s)```\w*\n(.*)\n```")
_WRAPPERS = ("**", "**"), *zip("\"'“‘«「`*", "\"'”’»」`*", strict=True)
_LABELS = {"output", "answer", "result", "response", "assistant"}


def text_of(content: Any) -> str:
    """A message's `content` is a string, null, or a list of parts of which some are text."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return str(content or "")


def cleaned(source: str, answer: Any, style: str = "") -> str:
    text = text_of(answer)
    if (thinking := _THINKING.match(text)) and thinking[1] not in source:
        text = text[thinking.end() :]
    ends = (token.start() for token in _END_TOKEN.finditer(text) if token[0] not in source)
    text = text[: next(ends, None)].strip()
    if not _JSON_START.search(source) and (start := _JSON_START.search(text)):
        try:
            rewrite = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]["rewrite"]
        except ValueError:
            return ""
        return rewrite.strip() if isinstance(rewrite, str) else ""
    text = _without_extra_lines(source, _without_label(source, _unwrapped(source, text), style))
    if (remark := _REMARK.search(text)) and speaks_of_task(source, remark[0]):
        text = text[: remark.start()]
    text = _unwrapped(source, text)
    return text if "\\" in source else text.replace("\\'", "'")


def _without_label(source: str, text: str, style: str) -> str:
    """Words before a colon are a label only if they name the task or the style."""
    if not (label := _LABEL.match(text)) or content_words(label[1]) & content_words(source):
        return text
    words = regex.findall(r"\p{L}+", label[1].lower())
    is_label = style.lower() in words or " ".join(words) in _LABELS
    return text[label.end() :] if is_label or speaks_of_task(source, label[0]) else text


def _without_extra_lines(source: str, text: str) -> str:
    """Where the answer has more lines than its source, those at its ends may be talk."""
    text = text.strip()
    while len(lines := lines_of(text)) > max(1, len(lines_of(source))):
        before, after = text.removesuffix(lines[-1]).strip(), text.removeprefix(lines[0]).strip()
        if lines[0].rstrip("*_").endswith(":") and _is_talk(source, lines[0], after):
            text = after
        elif _is_talk(source, lines[-1], before):
            text = before
        elif _is_talk(source, lines[0], after):
            text = after
        else:
            break
    return text


def _is_talk(source: str, line: str, rest: str) -> bool:
    """It is about the task, or has none of the source's words while the rest is a whole rewrite."""
    if speaks_of_task(source, line):
        return True
    wanted = content_words(source)
    is_whole = sentences_in(rest) >= sentences_in(source) and bool(content_words(rest) & wanted)
    return is_whole and not content_words(line) & wanted


def _unwrapped(source: str, text: str) -> str:
    while (inner := _inside(text)) and not _inside(source.strip()):
        text = inner
    return text


def _inside(text: str) -> str:
    """What quotes or emphasis around all of `text` hold. In `"a" or "b"` they are not around it."""
    if fenced := _FENCED.fullmatch(text):
        return fenced[1].strip()
    for opening, closing in _WRAPPERS:
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            bare = regex.sub(r"(?<=\w)['’](?=\w)", "", inner)  # less its apostrophes
            before, found, _ = bare.partition(closing)
            closes_early = found and before[-1:].strip() and opening not in before
            return "" if closes_early else inner.strip()
    return ""
