"""The settings of `evaluate`."""

from pydantic import Field

from kerasmt.config.data import Files, ReadingConfig
from kerasmt.config.decoding import Checkpoint, DecodingConfig, ModelChoice, TextConfig

_CHECKPOINT = ModelChoice.model_fields["checkpoint"]


class _Measures(ModelChoice):
    test: Files = Field(min_length=1, json_schema_extra={"metavar": "FILE"})
    """The test set, as `train` would read it: for translation, two aligned files or one with both
    sides."""
    metrics: tuple[str, ...] = Field((), json_schema_extra={"metavar": "NAME"})
    """Any of loss, perplexity, accuracy, bleu, chrf, chrf++, ter and rouge. Unset, all."""
    tokenize: str | None = Field(None, json_schema_extra={"metavar": "NAME"})
    """sacreBLEU's tokenizer for BLEU, such as 13a, zh, char or none. Unset, the script decides."""
    baseline: str | None = Field(None, json_schema_extra={"metavar": "MODEL"})
    """A second model, to test whether the difference from it is significant."""
    baseline_checkpoint: Checkpoint = Field("best", json_schema_extra=_CHECKPOINT.json_schema_extra)
    """Which of the baseline's checkpoints."""


# Flags are listed from the last base to the first.
class EvaluationConfig(ReadingConfig, DecodingConfig, TextConfig, _Measures):
    """What to measure, on which test set, and how to read and translate it."""
