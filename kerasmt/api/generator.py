"""Continue text with a language model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kerasmt.config.base import validate
from kerasmt.config.decoding import GenerationConfig
from kerasmt.data.datasets.running_text import checked_ids
from kerasmt.data.tokenization.text_tokenizer import TextTokenizer
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder

if TYPE_CHECKING:
    from kerasmt.models.gpt import GPT


class TextGenerator:
    """A language model, ready to use.

    The methods take `max_tokens`, `temperature`, `top_k`, `top_p` and `seed`, as
    `kerasmt generate` does. They return the continuation without the prompt.
    """

    def __init__(self, model: "GPT", tokenizer: TextTokenizer | None = None) -> None:
        from kerasmt.decoding.generation import Sampler

        self.model, self.tokenizer = model, tokenizer
        self._sampler = Sampler(model, tokenizer)

    @classmethod
    def load(cls, model: str | Path, checkpoint: str | int = "best", average: int = 1) -> Self:
        """Load a run, from a folder or a URL. The arguments are those of `Translator.load`."""
        run = ModelFolder.open(model, checkpoint, average, "lm")

        from kerasmt.tasks.language_model import load

        return cls(*load(run))

    def generate(self, prompt: str = "", **options: Any) -> str:
        """The text after a prompt. An empty one stands for the start of a line."""
        return "".join(self.stream(prompt, **options))

    def stream(self, prompt: str = "", **options: Any) -> Iterator[str]:
        """The same text, piece by piece as it is drawn."""
        if not isinstance(prompt, str):
            raise UserError("The prompt should be one string. For ids, call generate_ids.")
        return self._sampler.stream(prompt, validate(GenerationConfig, options))

    def generate_ids(self, prompt: Sequence[int] | np.ndarray, **options: Any) -> list[int]:
        """The ids after at least one id."""
        ids = checked_ids(np.asarray(prompt), "The prompt")
        if ids.max() >= self.model.vocabulary_size:
            raise UserError(f"The model's ids end at {self.model.vocabulary_size - 1}.")
        config = validate(GenerationConfig, options)
        return list(self._sampler.tokens(ids.tolist(), config))
