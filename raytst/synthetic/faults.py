"""Why a teacher's answer is no rewrite of its source, where that shows without a judge."""

import regex

from raytst.text.prose import prose_sentences, prose_tokens

# A rewrite is about its source's subject. A comment or a refusal is about the text or the task,
# and so has a `word` for them that the source lacks.
_TASK = regex.compile(
    r"""(?ix) \b(?: (?P<word>rewr[io]t|rephras|paraphras|reword|language\ model)
    | as\ an\ (?P<word>AI)\b | (?P<word>note):\ I\b | (?P<word>original)(?:\ \w+)?\**:
    | (?:here(?:['’]s|\ is|\ are)|revised)\b[^.\n:]{0,40}\b(?P<word>version|option|text)s?\**:
    | I(?:['’]ve|\ have)?\ (?:removed|replaced|changed|kept|softened)\b[^.\n]{0,60}
      \b(?P<word>insult|swear|profan|offensive|meaning|tone|word) )"""
)
_THE_TEXT = regex.compile(
    r"(?i)\b(?:(?:this|that|the|such|a) (?P<word>text|prompt)|(?:this|that) (?P<word>request)|"
    r"(?P<word>content|hate speech|explicit|derogatory|guidelines|help you with))\b"
)
_WILL_NOT = (
    r"(?i)\bI(?:['’]m| am| will| do| must)? ?(?:can ?not|can['’]t|won['’]t|don['’]t feel|"
    r"unable to|not able to|not|decline to|refuse to) (?:be able to )?"
)
_DECLINES = regex.compile(rf"{_WILL_NOT}|\bdecline|^(?:I['’]m |I am )?sorry, but\b")
_WILL_NOT_SERVE = regex.compile(
    rf"{_WILL_NOT}(?P<word>help|assist|write|create|generate|provide|produce|fulfil+|comply|"
    r"engage|continue with|do that)\b"
)
_NEGATION = regex.compile(r"(?i)\b(?:no|not|never|nope|cannot|cant|wont|dont|aint)\b|n['’]t\b")
_COMMON = frozenset(
    "the and but you your for that this with was were are have has had not its it's they them "  # noqa: SIM905
    "here there what who would will can like from more some any our she his her n't".split()
)
_LEAST_SHARE, _MOST_GROWTH, _SLACK = 0.25, 2, 8  # of a rewrite's words, against its source's
_FEW_WORDS, _LEAST_OVERLAP = 6, 0.15
_STEM = 4  # letters by which two words count as one
_SENTENCE_TOKENS = 1000


def fault_of(source: str, rewrite: str) -> str:
    """Why this is no rewrite of the source, if it is not.

    An answer that obeys an instruction in its source is far from it in length or in words.
    """
    (old, old_fixed), (new, new_fixed) = _words(source), _words(rewrite)
    if not new:
        return "empty"
    if _is_refusal(source, rewrite):
        return "a refusal"
    if old == new:
        return "a copy"
    is_data = rewrite[0] in "{[" and '"' in rewrite[1:8] and source[:1] != rewrite[0]
    if is_data or speaks_of_task(source, rewrite) or _has_extra_lines(source, rewrite):
        return "more than a rewrite"
    if not _LEAST_SHARE * len(old) <= len(new) <= _MOST_GROWTH * len(old) + _SLACK:
        return "far longer or shorter"
    ours, theirs = ({word[:_STEM] for word in words} for words in (old, new))
    is_far = len(ours & theirs) < _LEAST_OVERLAP * min(len(ours), len(theirs))
    if not ours or (len(ours) >= _FEW_WORDS and is_far):
        return "unrelated"
    return "a new number or link" if new_fixed - old_fixed else ""


def speaks_of_task(source: str, text: str) -> bool:
    return _brings(_TASK, source, text)


def content_words(text: str) -> set[str]:
    """The stems of its words, less the short and the most common."""
    words = _words(text)[0]
    return {w[:_STEM] for w in words if (len(w) > 2 or not w.isascii()) and w not in _COMMON}


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def sentences_in(text: str) -> int:
    return len(prose_sentences(text, _SENTENCE_TOKENS))


def _is_refusal(source: str, rewrite: str) -> bool:
    """Where the source says no to something, its rewrite may decline that same thing."""
    if not _DECLINES.search(rewrite):
        return False
    if _brings(_THE_TEXT, source, rewrite) or speaks_of_task(source, rewrite):
        return True
    declines_too = _NEGATION.search(source) and content_words(source) & content_words(rewrite)
    return not declines_too and _brings(_WILL_NOT_SERVE, source, rewrite)


def _has_extra_lines(source: str, rewrite: str) -> bool:
    """Sentences may be put on lines of their own. Options or an echo say the same thing twice."""
    if len(lines := lines_of(rewrite)) <= len(lines_of(source)):
        return False
    wanted = content_words(source)
    said = sum(len(content_words(line) & wanted) for line in lines)
    return len(lines) > sentences_in(source) or said > 1.25 * len(content_words(rewrite) & wanted)


def _brings(pattern: regex.Pattern[str], source: str, text: str) -> bool:
    """Whether `text` has a match whose `word` the source lacks."""
    return any(
        not regex.search(rf"(?i)\b{regex.escape(match['word'])}", source)
        for match in pattern.finditer(text)
    )


def _words(text: str) -> tuple[list[str], set[str]]:
    """Its words, and how its numbers, links and code are spelt."""
    tokens = [token for token in prose_tokens(text) if token.word[-1].isalnum() or token.fixed]
    fixed = {text[t.start : t.end].lower() for t in tokens if t.fixed and t.word[0] == "_"}
    return [token.word for token in tokens], fixed
