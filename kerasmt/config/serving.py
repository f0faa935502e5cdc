"""The settings of the server."""

from typing import Any

from pydantic import Field

from kerasmt.config.base import Settings
from kerasmt.config.data import Sides
from kerasmt.config.decoding import (
    CheckpointChoice,
    DecodingConfig,
    EngineChoice,
    ModelClass,
    TextConfig,
)

KEY_VARIABLE = "KERASMT_API_KEY"


class ServerConfig(Settings):
    """Where a server listens, and how much it takes on."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. With 0.0.0.0 other machines can connect: set KERASMT_API_KEY."""
    port: int = Field(5000, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""
    max_bytes: int = Field(5_000_000, ge=1)
    """The largest request or upload. A larger one gets status 413."""
    max_characters: int = Field(50_000, ge=1)
    """The longest single text, or segment of a file. A longer one gets status 413."""
    max_queue: int = Field(256, ge=1)
    """The most requests of up to 4,096 bytes in hand at once. One more gets status 429."""
    max_long_queue: int = Field(32, ge=1)
    """The same for longer requests, which have a queue of their own."""


class ServeConfig(DecodingConfig, TextConfig, EngineChoice, CheckpointChoice, ServerConfig):
    """Serve LibreTranslate's HTTP API, and a page. KERASMT_API_KEY, if set, is the key it asks for.

    --languages, --tag, --glossary and --memory are for the first MODEL, and the rest for all.
    """

    model: tuple[str, ...]
    """A run's folder, a CTranslate2 export or hf://OWNER/NAME. Each adds its pairs of languages."""
    languages: Sides = Field((), json_schema_extra={"nargs": 2, "metavar": "LANGUAGE"})
    """The one pair to serve, for a model that has several or does not name its own."""
    tag: str | None = None
    """The one tag to serve, for a model that was trained with tags."""
    model_class: ModelClass = None
    """Your subclass of Transformer, for models that were trained as one."""

    def decoding_options(self) -> dict[str, Any]:
        """The decoding settings that were given. The others are each model's own."""
        return self.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
