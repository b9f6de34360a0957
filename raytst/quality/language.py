"""Whether a text is English, which is all that the judge and `english` read."""

import itertools
from functools import cache
from typing import Any

from raytst.corpus.corpus import Corpus

_SAMPLE = 500  # training rows, whose language is taken for the corpus's
_MARGIN = 20.0  # nats by which another language must be likelier than English


def foreign_language(text: str) -> str | None:
    """Its code, if the text is clearly not English. A few words are seldom clear."""
    scores = dict(_identifier().rank(text.lower()))
    best: str = max(scores, key=scores.__getitem__)
    return best if scores[best] - scores["en"] > _MARGIN else None


def corpus_language(corpus: Corpus) -> str | None:
    rows = itertools.islice((row for row in corpus.rows() if row.split == "train"), _SAMPLE)
    return foreign_language(" ".join(row.text[:200] for row in rows))


@cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
