"""A finished or running run, opened to use its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kerasmt.config.run import TrainConfig
from kerasmt.config.tasks import TASKS
from kerasmt.errors import UserError
from kerasmt.runs.folder import TOKENIZER, RunFolder
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    config: TrainConfig
    steps: Sequence[int]
    """The checkpoints whose weights are averaged; usually one."""

    @classmethod
    def open(
        cls, model: str | Path, checkpoint: str | int = "best", average: int = 1, *tasks: str
    ) -> Self:
        """What a MODEL argument names. If `tasks` are given, it must be of one of them."""
        folder = RunFolder(locate(model, checkpoint, average))
        config = RunRecord.read(folder).config
        if tasks and config.task not in tasks:
            kind, wanted = TASKS[config.task], " or ".join(TASKS[task].title for task in tasks)
            raise UserError(
                f"{model} is {kind.title}, and this needs {wanted}. "
                f"To use that model, run: kerasmt {kind.verb} {model}"
            )
        return cls(folder, config, folder.choose(checkpoint, average))

    @property
    def tokenizer_folder(self) -> Path:
        return self.folder.path / TOKENIZER
