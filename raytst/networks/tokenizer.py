"""A pretrained tokenizer. Ray Data's tasks import this, so it imports no torch."""

from typing import Any

from tokenizers import Tokenizer


def bare_tokenizer(tokenizer_json: str) -> Any:
    """It neither pads nor cuts, and takes a user's "</s>" for text."""
    tokenizer = Tokenizer.from_str(tokenizer_json)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer
