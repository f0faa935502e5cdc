"""The settings of `export`."""

from typing import Any, Literal, Self

from pydantic import Field, create_model, model_validator

from kerasmt.config.base import Settings
from kerasmt.config.decoding import DecodingConfig, ModelChoice, Quantization

Format = Literal["ctranslate2", "savedmodel", "keras", "transformers"]

SEARCH_OPTIONS = (
    "beam",
    "length_penalty",
    "max_length_ratio",
    "no_repeat_ngram",
    "batch_size",
    "max_source_length",
)
"""The decoding settings that an export keeps. No export samples."""


def _some_of(kind: type[Settings], *names: str) -> Any:
    """A base class with these of `kind`'s settings, so that each is still declared once."""
    fields: dict[str, Any] = {
        name: (kind.model_fields[name].annotation, kind.model_fields[name]) for name in names
    }
    return create_model(f"Some{kind.__name__}", __base__=Settings, **fields)


_Weights: Any = _some_of(ModelChoice, "checkpoint", "average", "model_class", "languages")
_Search: Any = _some_of(DecodingConfig, *SEARCH_OPTIONS)


class _Target(Settings):
    model: str
    """A run's folder, such as checkpoints/RUN, which may be a URL; or a published model."""
    format: Format
    """The runtime to export for; transformers takes the models that came from Hugging Face."""
    output: str = Field(min_length=1, json_schema_extra={"metavar": "DIR"})
    """A new or empty folder."""
    quantization: Quantization = "float32"
    """The type of a CTranslate2 export's weights; int8 is about a quarter of the size."""

    @model_validator(mode="after")
    def _format_can_quantize(self) -> Self:
        if self.quantization != "float32" and self.format != "ctranslate2":
            raise ValueError(f"--quantization {self.quantization} needs --format ctranslate2.")
        return self


# Flags are listed from the last base to the first.
class ExportConfig(_Search, _Weights, _Target):
    """Write a model that runs elsewhere. Decoding options replace the run's as its defaults."""
