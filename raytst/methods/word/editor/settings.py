"""The editor's settings."""

from pydantic import Field
from torch import Tensor

from raytst.methods.word.settings import WordSettings


class EditorSettings(WordSettings):
    release_1 = {"phrase_cost": 0}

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
    phrase_cost: float = Field(8.0, ge=0, description="Added for each after an edit's second")
    content_weight: float = Field(
        0.7, ge=0, description="Weight of the content that is lost or made up"
    )
    kinship_weight: float = Field(
        10.0, ge=0, description="Reward for a word like the one it replaces"
    )
    oddness_weight: float = Field(3.0, ge=0, description="Weight of the encoder's sense of oddness")
    span: int = Field(3, ge=1, le=8, description="Most words that one edit removes, or writes")
    rounds: int = Field(5, ge=1, le=32, description="Most edits to a sentence")
    breadth: float | None = Field(
        None, ge=0.25, le=16, description="Multiplies the candidates tried"
    )
    attempts: int = Field(2, ge=1, le=8, description="Tries at a sentence, each one stronger")
    dev_rows: int = Field(300, ge=2, description="Dev sentences scored to choose a checkpoint")

    # Scoring. A token's `other_style` says how far it belongs to another style than the target.
    style_word_at: float = 1.8  # the `other_style` at which it is a style word as likely as not
    apt_at: float = 0.7  # the same for a written word's salience in the target
    sharpness: float = 4  # of both those sigmoids
    ngram_slack: float = 0.3  # n-gram logit for the target that overrules a word's salience
    critic_share: float = 0.6  # of the style loss, where there is a critic
    strength_range: float = 12  # factor on `style_weight` between strengths 0 and 1
    few_rows: int = 10_000  # below this, a critic doubles the breadth and `style_weight`

    # Costs.
    punctuation_content: float = 10  # it shapes the sentence, and has no style
    plain_write_cost: float = 4  # added for writing a word in a plain style
    insertion_cost: float = 0.5  # times `remove_cost`: leaving the old word must not be a saving
    most_similarity: float = 0.6  # the cosine beyond which the reward grows no more

    # Where to edit: a token's attribution is its `other_style`, and these.
    ngram_attribution: float = 0.125  # weight of its n-gram logit against the target
    attention_attribution: float = 1.5  # weight of the classifiers' attention; a critic's is double
    attention_floor: float = -0.05  # attention counts only where the rest is above this

    # What to try. The counts are at a breadth of 1, and grow by `breadth ** breadth_power`.
    one_word_fills: int = 6  # of a gap
    two_word_fills: int = 2
    edits_a_gap: int = 4  # that may reach the shortlist
    shortlist: int = 10  # edits of a hypothesis that are scored in full
    finalists: int = 4  # hypotheses of a sentence that the critic reads in a round
    breadth_power: float = 0.6
    proposal_pull: float = 1.4  # weight of a word's own logit for the target, in proposing it
    most_pull: float = 1.5  # the limit of that logit
    hope: float = 0.8  # share of a style loss that further edits are expected to remove
    least_next_cost: float = 0.6  # times `edit_cost`: what one more edit is expected to cost

    def is_style_word(self, logits: Tensor) -> Tensor:
        """From 0 to 1. A salience, an `other_style` and an attribution are all on this scale."""
        return (self.sharpness * (logits - self.style_word_at)).sigmoid()

    def dropout_for(self, epochs: float) -> float:
        """The more often the rows are seen, the more it takes to prevent overfitting."""
        return min(0.35, 0.03 * epochs) if self.dropout is None else self.dropout
