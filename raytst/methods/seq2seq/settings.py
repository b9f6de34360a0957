"""The settings of seq2seq."""

from pydantic import Field

from raytst.methods.settings import Settings


class Seq2SeqSettings(Settings):
    base: str = Field(
        "facebook/bart-base", description="A Hugging Face name, a folder, or an earlier model"
    )
    lora: int | None = Field(None, ge=1, description="Train only adapters of this rank")
    beams: int = Field(4, ge=1, le=32, description="Candidates searched for each sentence")
    learning_rate: float = Field(1e-4, gt=0, description="Peak learning rate")
    batch_size: int | None = Field(None, ge=1, description="Pairs a step, over all workers")
    dev_rows: int = Field(300, ge=2, description="Dev sentences scored to choose a checkpoint")
    attempts: int = Field(1, ge=1, le=8, description="Tries at a sentence, each one stronger")
    screen: bool = Field(True, description="Skip sentences that are surely in the target style")

    lora_scale: float = 8.0  # of an adapter's output, so that one learning rate suits both kinds
    revision_rate: float = 0.2  # of the learning rate, when going on from an earlier model
    left_alone: float = 0.02  # the most of the dev sources that the classifier may call settled
    style_weight: float = 2.0  # of the target's log-probability in a rank, at the usual strength
    change_weight: float = 2.0  # nats for each changed word, times the strength less the usual one
    mending_cost: float = 2.0  # nats, for a candidate into which a protected span was put back
