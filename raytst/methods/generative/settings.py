"""The settings of seq2seq."""

from pydantic import Field

from raytst.methods.settings import Settings
from raytst.training.phase import scaled_epochs


class Seq2SeqSettings(Settings):
    release_1 = {"natural_spacing": False, "candidates": 1}
    former_names = {"turned_share": "back_translated"}
    unsearchable = ("teacher", "teacher_budget", "teacher_rows", "min_quality", "candidates")

    base: str = Field(
        "facebook/bart-base", description="english, a Hugging Face name, a folder, or a model"
    )
    lora: int | None = Field(None, ge=1, description="Train only adapters of this rank")
    rehearsal: int = Field(1000, ge=0, description="Pairs kept in the run, to go on from it")
    beams: int = Field(4, ge=1, le=32, description="Candidates searched for each sentence")
    style_weight: float = Field(4.0, ge=0, description="Weight of the judge, or the classifier")
    learning_rate: float = Field(1e-4, gt=0, description="Peak learning rate")
    batch_size: int | None = Field(None, ge=1, description="Pairs a step, over all workers")
    dev_rows: int = Field(300, ge=2, description="Dev sentences scored to choose a checkpoint")
    attempts: int = Field(1, ge=1, le=8, description="Tries at a sentence, each one stronger")
    screen: bool = Field(True, description="Skip sentences that are surely in the target style")
    learn_all: bool = Field(False, description="Once scored, learn the dev and test pairs too")
    augmented: float = Field(0, ge=0, le=1, description="Share of sources made partly rewritten")
    teacher: str = Field(
        "editor", min_length=1, description="Without pairs: a method or a model, to make them"
    )
    teacher_budget: float = Field(0.5, gt=0, description="The `budget` of that method")
    teacher_rows: int = Field(4000, ge=2, description="Sentences that it rewrites")
    min_quality: float = Field(0.7, ge=0, le=1, description="The bar for learning its rewrite")

    candidates: int = 4  # that the teacher writes for a sentence, for the judge to choose among
    back_translated: float = 0.5  # the share of its rewrites, the best, that are learnt backwards
    preference_beta: float = 0.1  # CPO's β, for pairs that come with a rejected rewrite
    natural_spacing: bool = True  # pre-tokenised text is shown to the generator as plain text
    narrowed: float = 0.875  # the share of steps whose softmax is over the corpus's tokens alone
    narrowed_from: int = 5000  # pairs; fewer have too few tokens, and too few steps, for that
    lora_scale: float = 8.0  # of an adapter's output, so that one learning rate suits both kinds
    revision_rate: float = 0.5  # of the learning rate, when going on in a model's own styles
    left_alone: float = 0.02  # the share of dev sources that the classifier may call in style
    change_weight: float = 2.0  # nats for each changed word, times the strength less the default
    copy_cost: float = 6.0  # nats, for copying a source that the classifier finds out of style
    mending_cost: float = 2.0  # nats, for a candidate into which a protected span was put back

    def epochs_for(self, pairs: int) -> float:
        return self.epochs or scaled_epochs(pairs, at_100k=0.5, most=8)

    def batch_size_for(self, pairs: int) -> int:
        return self.batch_size or (8 if pairs < 200 else 16 if pairs < 1000 else 32)

    def dropout_for(self, pairs: int) -> float:
        """A run that sees each pair only once or twice does not overfit, and is faster without."""
        if self.dropout is not None:
            return self.dropout
        return 0.1 if self.budget * self.epochs_for(pairs) > 2 else 0.0
