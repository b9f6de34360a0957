"""Text as a generator's token ids, and back. Ray Data's tasks import this: it has no torch."""

import json
from pathlib import Path
from typing import Self

import regex

from raytst.networks.tokenizer import bare_tokenizer
from raytst.text.spacing import naturally_spaced, spaced_like

TOKENIZER = "tokenizer.json"
TEMPLATE = "template.json"  # of a decoder-only base: the ids around a prompt and after an answer
CONTEXT_MARK = "|"
_UNPRINTABLE = regex.compile(r"[\p{Cs}\x00-\x08\x0e-\x1f\x7f-\x9f]")


def prompt(style: str, text: str, context: str = "") -> str:
    if context := " ".join(_UNPRINTABLE.sub(" ", context).split()):
        return f"{style}: {context} {CONTEXT_MARK} {text}"
    return f"{style}: {text}"


class Prompter:
    def __init__(
        self, tokenizer_json: str, template: dict[str, list[int]] | None, natural_spacing: bool
    ) -> None:
        self.tokenizer = bare_tokenizer(tokenizer_json)
        self._template, self._natural = template, natural_spacing
        self._arguments = tokenizer_json, template, natural_spacing

    @classmethod
    def load(cls, folder: Path, natural_spacing: bool) -> Self:
        file = folder / TEMPLATE
        template = json.loads(file.read_bytes()) if file.exists() else None
        return cls((folder / TOKENIZER).read_text("utf-8"), template, natural_spacing)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled tokenizer forgets to take a user's "</s>" for text."""
        return type(self), self._arguments

    def prompt_ids(self, style: str, text: str, context: str = "") -> list[int]:
        return self._ids(prompt(style, text, context), "before", "between")

    def rewrite_ids(self, text: str) -> list[int]:
        """With a space before it, the first word has the same ids as in the prompt."""
        return self._ids(f" {text}", "", "after")

    def text(self, ids: list[int], source: str = "") -> str:
        """What the generator wrote, spaced as its `source` is."""
        text = " ".join(self.tokenizer.decode(ids, skip_special_tokens=True).split())
        return spaced_like(source, text) if self._natural else text

    def spellable(self, word: str) -> bool:
        """Whether a word comes back as it went in. T5, for one, has no token for { or ж."""
        return not _UNPRINTABLE.search(word) and self.text(self.rewrite_ids(word)) == word

    def _ids(self, text: str, before: str, after: str) -> list[int]:
        text = naturally_spaced(text) if self._natural else text
        ids = self.tokenizer.encode(text, add_special_tokens=not self._template).ids
        template = self._template or {}
        return [*template.get(before, ()), *ids, *template.get(after, ())]
