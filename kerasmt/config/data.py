"""Settings for reading, cleaning, tokenizing and batching corpora."""

from pydantic import Field

from kerasmt.config.base import Settings


class TokenizerConfig(Settings):
    """How text becomes tokens."""

    vocabulary_size: int = Field(8000, ge=1)
    """The most pieces to learn."""


class DataConfig(Settings):
    """What to train on. These are top-level settings of a run."""

    train: tuple[str, ...] = ()
    """The training corpus: two aligned files, or one file with both sides."""
    valid: tuple[str, ...] = ()
    """The validation corpus. Without it, a sample is held out."""
    batch_tokens: int = Field(2048, ge=8)
    """Target slots for each update, over all devices."""
    tokenizer: TokenizerConfig = TokenizerConfig()
