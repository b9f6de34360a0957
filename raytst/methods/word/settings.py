"""The settings that SA-MLM, RACoLN and the editor share."""

from pydantic import Field

from raytst.methods.settings import Settings


class WordSettings(Settings):
    min_count: int = Field(2, ge=1, description="Rarer words are unknown")
    max_words: int = Field(20_000, ge=10, description="Size limit of the vocabulary")
    classifier_width: int = Field(64, ge=4, description="Hidden size of the helper classifiers")
    classifier_epochs: float | None = Field(None, gt=0, description="Their epochs")
    steer_marker: bool = Field(True, description="Retrain a marker that misses a style's words")

    # A misspelt word is looked for among the commonest words that get this score by themselves.
    checked_words: int = 4000
    style_word_score: float = 0.95
