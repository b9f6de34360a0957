"""The editor's settings."""

from pydantic import Field

from raytst.methods.word.settings import WordSettings

_NOW_CONSTANTS = """
style_word_at apt_at sharpness ngram_slack critic_share strength_range few_rows punctuation_content
plain_write_cost insertion_cost most_similarity ngram_attribution attention_attribution
attention_floor one_word_fills two_word_fills edits_a_gap shortlist finalists breadth_power
proposal_pull most_pull hope least_next_cost
"""


class EditorSettings(WordSettings):
    release_1 = {"phrase_cost": 0}
    former_names = {**WordSettings.former_names, **dict.fromkeys(_NOW_CONSTANTS.split())}

    encoder: str | None = Field(
        None, min_length=1, description="A Hugging Face encoder to start from: a name or a folder"
    )
    encoder_epochs: float | None = Field(None, gt=0, description="Epochs of fine-tuning it")
    encoder_rate: float = Field(8e-5, gt=0, description="Its peak learning rate")
    embedding: int = Field(128, ge=4, description="Width of the infiller's word embeddings")
    width: int = Field(320, ge=4, description="Width of the infiller")
    output_words: int = Field(4000, ge=10, description="Rarer words are never written")
    learning_rate: float = Field(4e-3, gt=0, description="Peak learning rate of the infiller")

    style_weight: float = Field(4.5, gt=0, description="Weight of the style loss")
    margin: float | None = Field(
        None, ge=0, description="Log-odds of the target that the style loss asks for"
    )
    leftover_weight: float = Field(1.0, ge=0, description="Weight of words left in the old style")
    edit_cost: float = Field(11.0, ge=0, description="Cost of each place that is edited")
    remove_cost: float = Field(6.0, ge=0, description="Cost of each word removed")
    write_cost: float = Field(1.0, description="Cost of each word written")
    phrase_cost: float = Field(8.0, ge=0, description="Added for each word after an edit's second")
    content_weight: float = Field(
        0.7, ge=0, description="Weight of the content that is lost or made up"
    )
    kinship_weight: float = Field(
        10.0, ge=0, description="Reward for a word similar to the one it replaces"
    )
    oddness_weight: float = Field(
        3.0, ge=0, description="Weight of the errors that the encoder detects"
    )
    span: int = Field(3, ge=1, le=8, description="Most words that one edit removes, or writes")
    rounds: int = Field(5, ge=1, le=32, description="Most edits to a sentence")
    breadth: float | None = Field(
        None, ge=0.25, le=16, description="Multiplies the candidates tried"
    )
    attempts: int = Field(2, ge=1, le=8, description="Tries at a sentence, each one stronger")
    dev_rows: int = Field(300, ge=2, description="Dev sentences scored to choose a checkpoint")

    def dropout_for(self, epochs: float) -> float:
        """The more often the rows are seen, the more it takes to prevent overfitting."""
        return min(0.35, 0.03 * epochs) if self.dropout is None else self.dropout
