"""The lines of a message that are not its body: the greeting, quoted text and the signature."""

from collections.abc import Set

import regex

_NAME = r"(?-i:\p{Lu}[\p{L}.'’-]*+)"
_ADDRESSEE = rf"(?:{_NAME}|all|team|there|everyone|folks|both|and|or|customer|sir|madam)"
_GREETING = regex.compile(
    r"(?:(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))"
    rf"(?:,? {_ADDRESSEE}){{0,5}}[,!:.]?|(?:{_NAME} ?){{1,3}},|to whom it may concern[,:]?)",
    regex.IGNORECASE,
)
_SIGN_OFF = regex.compile(
    r"(?:--|(?:(?:with )?(?:best|kind|kindest|warm|warmest|many) )?(?:regards|wishes|thanks)|best"
    r"|all the best|thank you|thanks again|cheers|take care|respectfully|yours"
    rf"|(?:yours )?(?:sincerely|faithfully|truly))(?:[,!.]|, (?:{_NAME} ?){{1,3}})?",
    regex.IGNORECASE,
)
_QUOTED = regex.compile(r">.*|On .{1,200} wrote:")
_SENTENCE = regex.compile(r"\p{Ll}{2} \p{Ll}.*[.!?]$|^\p{Ll}+ \p{Ll}+ \p{Ll}")
_SIGNATURE_LINES, _SIGNATURE_WORDS = 6, 8  # at most, after the sign-off and in each line


def body_and_frame(text: str) -> tuple[str, str]:
    """The body, and the greeting and signature. Other lines are blanked, so offsets still hold."""
    lines = text.splitlines(keepends=True)
    own = {n: line.strip() for n, line in enumerate(lines) if line.strip()}
    if len(own) < 2:
        return text, ""
    own = {n: line for n, line in own.items() if not _QUOTED.fullmatch(line)}
    unquoted = {*own}
    if own and _GREETING.fullmatch(own[first := min(own)]) and not _SIGN_OFF.fullmatch(own[first]):
        del own[first]
    last = list(own)[-_SIGNATURE_LINES - 1 :]
    if (start := next((n for n in last if _SIGN_OFF.fullmatch(own[n])), None)) is not None:
        for number in last[last.index(start) :]:
            if len(own[number].split()) > _SIGNATURE_WORDS or _SENTENCE.search(own[number]):
                break
            del own[number]
    return _only(lines, own.keys()), _only(lines, unquoted - own.keys())


def _only(lines: list[str], numbers: Set[int]) -> str:
    return "".join(
        line if number in numbers or not line.strip() else "\n" * len(line)
        for number, line in enumerate(lines)
    )
