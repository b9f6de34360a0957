"""Find the prose in a text that may hold Markdown, HTML, code and templates."""

import itertools
import mimetypes
from collections.abc import Iterator

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token as Block

from raytst.text.sentences import is_abbreviation, pieces
from raytst.text.tokens import TAG, Token, tokenize

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_LINE = regex.compile(r"[^\r\n]*+(?:\r\n?|\n|$)")
_MARKERS = regex.compile(r"(?:\s*+(?:>|(?:[-*+•]|\d{1,3}[.)]|#{1,6}|\[[ xX]\])(?=\s)))*+")
_DEFINITION = regex.compile(r" {0,3}\[[^\]]{1,200}\]: ?\S+")
_ALSO_WORDS = {"a", "me", "man", "so", "text"}
_ENDINGS = {ending[1:] for ending in mimetypes.types_map if ending[1:].isalnum()} - _ALSO_WORDS
_ENDINGS |= {"md", "log", "yml", "yaml", "toml", "ini", "cfg", "conf", "xlsx", "docx", "ts", "sql"}
_CODE = regex.compile(
    r"""
      (?<!`)(?P<ticks>`{1,3}+)(?:(?!''|(?P=ticks)).){1,500}+(?P=ticks)     # but not `` quotes ''
    | \]\([^()\s]{1,2000}+(?:\([^()\s]{0,200}+\)[^()\s]{0,200}+)?(?:\ "[^"]{0,500}+")?\)
    | \x1b\[[\d;]{0,30}+[a-z]                                             # a terminal's colour code
    | \]\[[\w-]{1,50}+\]
    | <(?P<raw>code|pre|script|style|kbd)\b.{0,2000}?</(?P=raw)> | <!--.{0,2000}?-->
    | </?[a-z][\w:-]{0,30}+(?:\s++[\w:@.-]++(?:=(?:"[^"]{0,2000}+"|'[^']{0,2000}+'|[^\s>]++))?)
      {0,30}+\s*+/?> | &\#?\w{2,8};
    | \{\{[^{}]{0,200}+\}\} | \{%.{0,200}?%\} | [$%\#]?\{[^{}\n]{0,80}+\} | \[\[[^\[\]]{1,80}+\]\]
    | %\(\w++\)[\d.]*+[a-z] | %[a-z_]\w*+% | (?<!\w)%(?:\d\$)?[\d.]*+[sdf]\b | (?<!\w)\$[a-z_]\w*+
    | (?-i:\[[A-Z][A-Z_\ ]{1,40}+\]) | (?<!\S):[a-z_]{2,40}+:
    | (?<![\w./~-])(?:(?:~|\.\.?)(?:/[\w.*-]*\w)++ | (?:/[\w.*-]*\w){2,}+)/?
    | (?<![\w./\\-])(?:[a-z]:|\\)?[\w.-]{0,200}+(?:\\[\w.-]*\w)++
    | (?<![\w./-])[\w.-]{1,200}+(?:/[\w-]++)++(?:\.\w++)++
    | (?<![\w./-])[\w-]++(?:\.[\w-]++){0,5}?\.(?-i:\L<endings>)(?:\.gz)?(?![\w'])
    | (?<![\w.])[a-z_]\w*+(?:(?:(?:\.|::|->)\w++){1,9}+\([^()\s]{0,200}+\)|\(\)|(?:::\w++)++)
    | (?<![\w.])(?-i:[a-z_]\w++(?:\.[a-z_]\w++){2,}+)
    | (?<![\w-])--[a-z][\w-]*+(?:=\S++)?
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
    endings=_ENDINGS,
)
_DISGUISED = regex.compile(
    r"(?<![\w*])\p{L}++(?:(?:[*#$%]++|[!@](?=\p{Ll}{1,5}\b))\p{L}*+)++(?![\w.]\w)"
)
_INNER_DOT = regex.compile(r"(?<![\w.'])(\p{L}{2,8}+)\.(?=,|\s++[\p{Ll}\d$€£(])")
_CODE_SIGNS = regex.compile(r"(?m)[=_{}<>\[\]|\\`]|\w\(|[;:]$|^ *+(?:[#$%*]|//|--)| --?\p{L}")
# An opening capital, four plain words in a row, and a final stop.
_PROSE_SIGNS = (r"\A\p{Lu}\p{Ll}*+[ ,.!'’]", r"\A\p{L}++(?:[\s,'’]++\p{Ll}++){3}", r"\w[.!?]+\Z")
_PLAIN = regex.compile(r"(?:[\p{L}\d ,']|[.!?](?= |$))*+")  # most texts, which need no search


def prose_blocks(text: str) -> list[list[Token]]:
    """The tokens of each paragraph, list item or cell that has a word in it."""
    blocks = (prose_tokens(text[start:end], start) for start, end in _blocks(text))
    return [tokens for tokens in blocks if any(t.word[0].isalnum() or t.fixed for t in tokens)]


def prose_tokens(text: str, offset: int = 0) -> list[Token]:
    """As `tokenize`, but a stretch of code, a disguised word or an abbreviation is one token."""
    tokens = tokenize(text)
    if not _PLAIN.fullmatch(text):
        tokens = _joined(tokens, [(m, TAG) for m in _CODE.finditer(text)])
        disguised = (m for m in _DISGUISED.finditer(text) if m[0][-1].isalpha() or "**" in m[0][:4])
        tokens = _joined(tokens, [(m, m[0].lower()) for m in disguised if len(m[0]) > 2])
    dots = (m for m in _INNER_DOT.finditer(text) if is_abbreviation(m[1].lower()))
    tokens = _joined(tokens, [(m, m[1].lower()) for m in dots])
    return (
        [Token(t.word, t.start + offset, t.end + offset, t.fixed) for t in tokens]
        if offset
        else tokens
    )


def _joined(tokens: list[Token], spans: list[tuple[regex.Match[str], str]]) -> list[Token]:
    """The tokens that a span touches become one fixed token, with the span's word."""
    if not spans:
        return tokens
    joined, at = [], 0
    for match, word in spans:
        while at < len(tokens) and tokens[at].end <= match.start():
            joined.append(tokens[at])
            at += 1
        first = at
        while at < len(tokens) and tokens[at].start < match.end():
            at += 1
        if at - first == 1 and tokens[first].fixed:
            joined.append(tokens[first])
        elif at > first:
            joined.append(Token(word, tokens[first].start, tokens[at - 1].end, fixed=True))
    return joined + tokens[at:]


def code_blocks(text: str) -> list[str]:
    blocks = _MARKDOWN.parse(text) if "\n" in text else []
    return [block.content.strip() for block in blocks if _is_code(block, text)]


def _is_code(block: Block, text: str) -> bool:
    """An indented block is code, unless the text opens indented or the block reads as prose."""
    if block.type != "code_block" or not text.lstrip("\n")[:1].strip():
        return block.type == "fence"
    signs = sum(bool(regex.search(sign, block.content.strip())) for sign in _PROSE_SIGNS)
    return signs < 2 or bool(_CODE_SIGNS.search(block.content))


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    if "\n" not in text and "\r" not in text:
        yield _MARKERS.match(text).end(), len(text)  # type: ignore[union-attr]
        return
    lines = _LINE.findall(text)
    code, opening, in_table = set[int](), set[int](), set[int]()
    for token in _MARKDOWN.parse(text):
        span = range(*token.map or (0, 0))
        code.update(span if _is_code(token, text) else ())
        opening.update(span[:1] if token.type == "inline" else ())
        in_table.update(span if token.type == "table_open" else ())
    starts, block = [0, *itertools.accumulate(map(len, lines))], None
    for number, line in enumerate(lines):
        start = starts[number] + _MARKERS.match(line).end()  # type: ignore[union-attr]
        is_prose = number not in code and line.strip() and not _DEFINITION.match(line)
        wraps = start == starts[number] and number not in opening and any(map(str.isalnum, line))
        if block and not (is_prose and wraps):
            yield block
            block = None
        if number in in_table:
            yield from (
                m.span()
                for m in regex.finditer(r"[^|]+", text, pos=start, endpos=starts[number + 1])
            )
        elif is_prose:
            block = block[0] if block else start, starts[number + 1]
    if block:
        yield block


def prose_sentences(text: str, max_tokens: int) -> list[str]:
    return [
        text[piece[0].start : piece[-1].end]
        for tokens in prose_blocks(text)
        for piece in pieces(text, tokens, max_tokens, by_sentence=True)
    ]
