"""Text as the generator's pieces."""

from raytst.networks.tokenizer import bare_tokenizer


def prompt(style: str, text: str, context: str = "") -> str:
    return f"{style}: {' '.join(context.split())} | {text}" if context else f"{style}: {text}"


class Pieces:
    def __init__(self, tokenizer_json: str) -> None:
        self._tokenizer = bare_tokenizer(tokenizer_json)

    def of_prompt(self, style: str, text: str, context: str = "") -> list[int]:
        return list(self._tokenizer.encode(prompt(style, text, context)).ids)

    def of_rewrite(self, text: str) -> list[int]:
        """With a space before it, the first word has the same pieces as in the prompt."""
        return list(self._tokenizer.encode(f" {text}").ids)

    def text(self, ids: list[int]) -> str:
        return " ".join(self._tokenizer.decode(ids, skip_special_tokens=True).split())

    def spellable(self, word: str) -> bool:
        """Whether a word comes back as it went in. T5, for one, has no piece for { or ж."""
        return self.text(self.of_rewrite(word)) == word
