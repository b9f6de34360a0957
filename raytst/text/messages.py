"""The lines of a message that are not its body: the greeting, quoted text and the signature."""

from collections.abc import Set

import regex

_NAME = r"(?-i:\p{Lu}[\p{L}.'’-]*+)"
_ADDRESSEE = rf"(?:{_NAME}|all|team|there|everyone|folks|both|and|or|customer|sir|madam)"
_HELLO = (
    r"(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))"
    rf"(?:,? {_ADDRESSEE}){{0,5}}"
)
_GREETING = regex.compile(
    rf"{_HELLO}[,!:.]?|(?:{_NAME} ?){{1,3}},|to whom it may concern[,:]?", regex.IGNORECASE
)
_SIGN_OFF = regex.compile(
    r"(?:--|(?:(?:with )?(?:best|kind|kindest|warm|warmest|many) )?(?:regards|wishes|thanks)|best"
    r"|all the best|thank you|thanks again|cheers|take care|respectfully|yours"
    rf"|(?:yours )?(?:sincerely|faithfully|truly))(?:[,!.]|, (?:{_NAME} ?){{1,3}})?",
    regex.IGNORECASE,
)
_QUOTED = regex.compile(r">.*|On .{1,200} wrote:")
_EARLIER_MAIL = regex.compile(  # it is quoted from here to the end
    r"^ *-{2,}+ ?(?:original|forwarded) message ?--|^ *from: (?<=\S\s+from: ).*\n *(?:sent|date): ",
    regex.IGNORECASE | regex.MULTILINE,
)
# A text of one line is its own body, unless it can hardly be anything but a part of a mail.
_SURELY_MAIL = regex.compile(
    rf"{_HELLO},|>++ (?![\d\p{{Sc}}]).*|On (?=.*\d).* wrote:|--.* message ?-+", regex.IGNORECASE
)
_SURELY_CLOSES = regex.compile(r",$|regards|sincerely|faithfully", regex.IGNORECASE)
_SENTENCE = regex.compile(
    r"\p{Ll}{2} \p{Ll}.*[.!?]$|^\p{Ll}+ \p{Ll}+ \p{Ll}|^(?i:(?:p\.? ?){1,3}s)\b"  # or a postscript
)
_SIGNER = regex.compile(rf"\S+|(?=.*\p{{Ll}})(?:{_NAME} ?){{1,4}}")
_SIGNATURE_LINES, _SIGNATURE_WORDS = 6, 8  # at most, after the sign-off and in each line


def body_and_frame(text: str) -> tuple[str, str]:
    """The body, and the greeting and signature. Other lines are blanked, so offsets still hold."""
    lines, whole = text.splitlines(keepends=True), text.strip()
    if len(whole.splitlines()) < 2 and not (
        _SURELY_MAIL.fullmatch(whole)
        or (_SIGN_OFF.fullmatch(whole) and _SURELY_CLOSES.search(whole))
    ):
        return text, ""
    earlier = _EARLIER_MAIL.search(text)
    written = map(str.strip, text[: earlier.start() if earlier else None].splitlines())
    own = {n: line for n, line in enumerate(written) if line and not _QUOTED.fullmatch(line)}
    unquoted = {*own}
    if own and _GREETING.fullmatch(own[first := min(own)]) and not _SIGN_OFF.fullmatch(own[first]):
        del own[first]
    signs = False
    for index, (number, line) in list(enumerate(own.items()))[-_SIGNATURE_LINES - 1 :]:
        if _SIGN_OFF.fullmatch(line):
            signs = True
        elif len(line.split()) > _SIGNATURE_WORDS or _SENTENCE.search(line):
            signs = False
        elif index == 1 and not _SIGNER.fullmatch(line):
            signs = False  # a "Thanks" with no body before it opens the message
        if signs:
            del own[number]
    return _only(lines, own.keys()), _only(lines, unquoted - own.keys())


def _only(lines: list[str], numbers: Set[int]) -> str:
    return "".join(
        line if number in numbers or not line.strip() else "\n" * len(line)
        for number, line in enumerate(lines)
    )
