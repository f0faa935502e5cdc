"""The settings of a language model's continuation."""

from pydantic import Field

from kerasmt.config.base import Settings


class GenerationConfig(Settings):
    """How a continuation is drawn."""

    max_tokens: int = Field(200, ge=0)
    """How many tokens to add. It may be more than the block size."""
    temperature: float = Field(1.0, ge=0, le=100)
    """Below 1 favours likely tokens, and above 1 unlikely ones; 0 always takes the likeliest."""
    top_k: int = Field(0, ge=0, lt=2**31)
    """Draw from this many of the likeliest tokens; 0 is all."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Draw from the fewest likeliest tokens that hold this much probability."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The same seed and prompt give the same text."""
