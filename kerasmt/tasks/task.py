"""What a run needs from a task. The trainer sees only the task's model, objective and loaders."""

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from kerasmt.config.data import ReadingConfig
from kerasmt.config.run import TrainConfig
from kerasmt.data.files import fingerprint
from kerasmt.models.folder import ModelFolder
from kerasmt.models.weights import start_from
from kerasmt.runs.folder import RunFolder
from kerasmt.training.callbacks import EmbeddingTable
from kerasmt.training.objectives import Objective


class Task(abc.ABC):
    """A task's data, and the model and objective that suit it."""

    train_loader: Any
    valid_loader: Any
    summary: str
    """A few lines on the data, for the start of a new run."""

    def __init__(self, config: TrainConfig) -> None:
        """Refuse what can be refused without reading any data."""
        self.config = config

    def fingerprints(self) -> dict[str, str]:
        """The SHA-256 of each input file's content, by role."""
        config = self.config
        roles = {"train": config.train, "valid": config.valid, "tokenizer": config.tokenizer.files}
        return {
            f"{role}.{number}" if files[1:] else role: fingerprint(file)
            for role, files in roles.items()
            for number, file in enumerate(files, 1)
        }

    @abc.abstractmethod
    def prepare(self, saved: Path | None, start: Path | None) -> None:
        """Read the data, and make the loaders.

        `saved` is what `save_tokenizer` wrote, on resuming and on the other hosts. Failing that,
        the tokenizer comes from the folder of the `start`ing model, or else from the data.
        """

    @abc.abstractmethod
    def save_tokenizer(self, folder: Path) -> None:
        """Write all that joins the model to text. With the settings, it defines the model."""

    def save_data_facts(self, run: RunFolder) -> None:  # noqa: B027
        """Write what else the run should remember of its data."""

    @abc.abstractmethod
    def build(self, dtype: str) -> tuple[keras.Model, Objective]:
        """A model with random weights, and what to train it for."""

    def take_weights(self, model: keras.Model, start: Path) -> None:
        """Give the model the weights of the one that it starts from."""
        start_from(model, ModelFolder.open(start), self.config.skip_mismatched)

    @abc.abstractmethod
    def embeddings(self, model: Any) -> list[EmbeddingTable]:
        """The tables for TensorBoard's projector."""

    @staticmethod
    def evaluate(run: ModelFolder, files: Sequence[str], reading: ReadingConfig) -> dict[str, Any]:
        """A run's figures on a test set. Translation has `api.evaluation`, for exports too."""
        raise NotImplementedError

    def report(self) -> str:
        """All that is worth saying of the data."""
        return self.summary
