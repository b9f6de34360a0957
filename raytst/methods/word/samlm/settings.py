"""SA-MLM's settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raytst.methods.word.settings import WordSettings
from raytst.networks.attribution import Attribution


class SamlmSettings(WordSettings):
    former_names = {**WordSettings.former_names, "strength_range": None}

    # Far above the paper's 0.15, as dev sweeps chose: see docs/results.md.
    lambda_eps: float = Field(3.0, ge=0, description="λ_ε: higher masks fewer tokens")
    lambda_con: float = Field(10, ge=0, description="λ_con: weight of the conicity loss")
    lambda_sta: float = Field(0.6, ge=0, description="λ_sta: weight of the style loss")
    attribution: Attribution = Field("explainable_attention", description="What scores tokens")
    variant: Literal["encoder", "generational", "ensemble"] = Field(
        "encoder", description="The paper's model, or one of its two encoder-decoder variants"
    )
    width: int = Field(192, ge=8, description="Width of the transformer")
    layers: int = Field(2, ge=1, description="Its layers")
    heads: int = Field(6, ge=1, description="Its attention heads")
    feedforward: int = Field(512, ge=8, description="Width of its feed-forward layers")
    tie_weights: bool = Field(True, description="Share input and output embeddings")
    relative_positions: bool = Field(True, description="Bias attention by distance")
    keep_masks: float = Field(0.7, gt=0, le=1, description="Share of masks kept in training")
    random_masks: float = Field(0.12, ge=0, lt=1, description="Share of other tokens masked")
    loss_at: Literal["masks", "everywhere"] = Field("masks", description="Where the loss is taken")
    critic: Literal["guide", "head"] = Field(
        "guide", description="What steers fine-tuning: a frozen classifier, or the paper's head"
    )
    weight_decay: float = Field(0.01, ge=0, description="AdamW's weight decay")
    reconstruction_clip: float | None = Field(1.0, gt=0, description="Limit on the gradient's norm")
    finetune_epochs: float | None = Field(None, ge=0, description="Epochs of fine-tuning")
    finetune_rate: float = Field(1.5e-4, gt=0, description="Its learning rate")
    finetune_clip: float = Field(1.0, gt=0, description="Its limit on the gradient's norm")
    fill_rounds: int = Field(3, ge=1, description="Passes in which masks are filled, surest first")

    def dropout_for(self, epochs: float) -> float:
        """Short runs do not overfit, so they get none."""
        return (0.1 if epochs > 5 else 0) if self.dropout is None else self.dropout

    def finetune_epochs_after(self, epochs: float) -> float:
        if self.variant != "encoder":
            return 0
        return epochs / 16 if self.finetune_epochs is None else self.finetune_epochs

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


# Section 8.3 and Table 13. The paper gives no batch size, learning rate or classifier size.
PAPER = {
    "lambda_eps": 0.15,
    "lambda_sta": 1.0,
    "width": 512,
    "heads": 8,
    "feedforward": 2048,
    "tie_weights": False,
    "relative_positions": False,
    "keep_masks": 1.0,
    "random_masks": 0.0,
    "loss_at": "everywhere",
    "critic": "head",
    "epochs": 15,
    "finetune_epochs": 1,
    "finetune_rate": 1e-4,
    "finetune_clip": 1e-3,
    "fill_rounds": 1,
    "attempts": 1,
    "screen": False,
    "weight_decay": 0.0,
    "reconstruction_clip": None,
    "batch_size": 128,
    "learning_rate": 3e-4,
    "decay": False,
    "dropout": 0.1,
    "classifier_width": 128,
}
