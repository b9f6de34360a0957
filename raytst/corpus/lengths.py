"""How much text a model should take at once, going by its corpus."""

from typing import Any

import numpy as np

from raytst.corpus.corpus import Corpus
from raytst.text.sentences import sentence_starts
from raytst.text.tokens import tokenize

_SAMPLE = 5000  # sources
_SEVERAL = 0.05  # of the sources: if so many have several sentences, pairs may merge them
_SLACK = 1.5  # times the length that 99% of the sources are within
_LEAST_TOKENS, _MOST_TOKENS = 32, 256


def implied_by(corpus: Corpus) -> dict[str, Any]:
    """Default settings that suit the corpus. The user's own settings override them."""
    if corpus.joins_columns:  # they have their style as a whole, so they are rewritten as a whole
        return {"split_sentences": False, "max_tokens": 128}
    if not corpus.paired:
        return {}
    sources = corpus.first_training_rows(_SAMPLE, only_sources=True)
    if not (sample := [(row.text, tokenize(row.text)) for row in sources]):
        return {}
    several = np.mean([any(sentence_starts(text, tokens)) for text, tokens in sample])
    # Given a text far longer than any that it learnt from, a generator leaves parts out.
    usual = np.quantile([len(tokens) for _, tokens in sample], 0.99)
    return {
        "split_sentences": bool(several < _SEVERAL),
        "max_tokens": int(np.clip(_SLACK * usual, _LEAST_TOKENS, _MOST_TOKENS)),
    }
