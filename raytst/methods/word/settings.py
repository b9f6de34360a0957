"""The settings that SA-MLM, RACoLN and the editor share."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from raytst.methods.settings import Settings
from raytst.stages.tokens import MIN_ROWS


class WordSettings(Settings):
    release_1 = {"respects_kept_style": False}
    former_names: ClassVar[Mapping[str, str | None]] = dict.fromkeys(
        ["checked_words", "style_word_score"]
    )

    min_rows: int = Field(MIN_ROWS, ge=1, description="Words in fewer rows stay out of the model")
    min_count: int = Field(2, ge=1, description="Rarer words are unknown")
    max_words: int = Field(20_000, ge=10, description="Size limit of the vocabulary")
    classifier_width: int = Field(64, ge=4, description="Hidden size of the helper classifiers")
    classifier_epochs: float | None = Field(None, gt=0, description="Their epochs")
    steer_marker: bool = Field(True, description="Retrain a marker that misses a style's words")

    respects_kept_style: bool = True  # a sentence whose style lies in a kept word is not rewritten
