"""A trained translation model from its run's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kerasmt.config.run import TrainConfig
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.models.transformer import Transformer
from kerasmt.runs.stored import StoredRun
from kerasmt.tasks.translation import load


@dataclass(frozen=True)
class LoadedModel:
    model: Transformer
    vocabulary: Vocabulary
    config: TrainConfig
    folder: Path
    steps: Sequence[int]
    """The checkpoints whose weights were averaged; usually one."""


def load_model(model: str | Path, checkpoint: str | int = "best", average: int = 1) -> LoadedModel:
    """The model at "best", "latest" or a step, or the mean of `average` such checkpoints."""
    run = StoredRun.open(model, checkpoint, average, "translation")
    return LoadedModel(*load(run), run.config, run.folder.path, run.steps)
