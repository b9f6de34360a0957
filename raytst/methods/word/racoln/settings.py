"""RACoLN's settings."""

from typing import Literal

from pydantic import Field

from raytst.methods.word.settings import WordSettings


class RacolnSettings(WordSettings):
    former_names = {
        **WordSettings.former_names,
        **dict.fromkeys(["shown_attention", "hide_start", "hide_decay", "strength_range"]),
    }

    lambda_self: float = Field(1.0, ge=0, description="λ1: weight of self reconstruction")
    lambda_cycle: float = Field(0.5, ge=0, description="λ2: weight of cycle reconstruction")
    lambda_content: float = Field(1.0, ge=0, description="λ3: weight of the content loss")
    lambda_style: float = Field(0.1, ge=0, description="λ4: weight of the style loss")
    tau: float = Field(1.0, gt=0, description="τ: temperature of the style marker")
    lambda_con: float = Field(10, ge=0, description="Weight of a conicity loss on the marker")
    reverse_attention: bool = Field(True, description="False is an ablation of Table 5")
    stylizer: bool = Field(True, description="False uses a style embedding, as in Table 5")
    normalise: Literal["token", "sentence"] = Field(
        "token", description="Take losses per token and unit, or per sentence as the paper does"
    )
    embedding: int = Field(128, ge=4, description="Width of word embeddings")
    content_width: int = Field(128, ge=4, description="Width of the encoder and of z_x")
    style_width: int = Field(64, ge=4, description="Width of z_s; the decoder's is their sum")
    pointer: bool = Field(True, description="Let the decoder attend to and copy from the source")
    output_words: int = Field(
        3000, ge=10, description="With a pointer, rarer words are only copied"
    )
    noise: float = Field(0.7, ge=0, le=1, description="How often style words are hidden in L_self")
    straight_through: bool = Field(True, description="Read greedy words; keep soft gradients")
    warmup_epochs: float | None = Field(None, ge=0, description="Epochs of L_self alone")
    transfer_rate: float = Field(7e-4, gt=0, description="Peak learning rate after the warm-up")
    clip: float = Field(1.0, gt=0, description="Limit on the gradient's norm")

    def dropout_for(self, warmup_epochs: float) -> float:
        """Short runs do not overfit, so they get none."""
        return (0.15 if warmup_epochs > 4 else 0) if self.dropout is None else self.dropout


# Section 4.4. The paper gives no τ, batch size, epochs, clip or dropout: these are its code's.
PAPER = {
    "lambda_self": 0.5,
    "lambda_cycle": 0.5,
    "lambda_content": 1.0,
    "lambda_style": 1.0,
    "tau": 0.4,
    "lambda_con": 0.0,
    "normalise": "sentence",
    "content_width": 500,
    "style_width": 200,
    "pointer": False,
    "noise": 0.0,
    "straight_through": False,
    "warmup_epochs": 0,
    "transfer_rate": 5e-4,
    "decay": False,
    "epochs": 40,
    "batch_size": 512,
    "clip": 30,
    "dropout": 0.2,
    "min_count": 4,
    "attempts": 1,
    "screen": False,
    "steer_marker": False,
    "classifier_width": 500,
}
