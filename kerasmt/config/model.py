"""The architecture's settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from kerasmt.config.base import Settings


class ModelConfig(Settings):
    """The shape of a `Transformer`. The defaults are preset tiny's."""

    encoder_layers: int = Field(4, ge=1)
    """Depth of the encoder."""
    decoder_layers: int = Field(4, ge=1)
    """Depth of the decoder."""
    width: int = Field(128, ge=2)
    """Size of the embeddings and hidden states."""
    heads: int = Field(4, ge=1)
    """Attention heads; they share the width equally."""
    feed_forward: int = Field(256, ge=1)
    """Inner size of the feed-forward layers."""
    activation: Literal["relu", "gelu", "swish"] = "relu"
    """The feed-forward layers' activation."""
    norm: Literal["pre", "post"] = "pre"
    """Normalise before each sublayer, or after its residual sum."""
    positions: Literal["rotary", "sinusoidal"] = "rotary"
    """How the model learns of word order."""
    query_key_norm: bool = True
    """Normalise each head's queries and keys in self-attention."""
    tie_embeddings: Literal["all", "target", "none"] = "all"
    """One matrix for both sides and the output, one for the target and the output, or three."""
    dropout: float = Field(0.15, ge=0, le=0.9)
    """Dropout on embeddings and sublayer outputs."""

    @property
    def head_width(self) -> int:
        """Size of one head's queries, keys and values."""
        return self.width // self.heads

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):
            step = 2 * self.heads
            raise ValueError(
                f"--model.width {self.width} must be a multiple of twice --model.heads "
                f"{self.heads}. The nearest is {max(1, round(self.width / step)) * step}."
            )
        return self
