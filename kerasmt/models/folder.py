"""A model's folder: its architecture, tokenizer and weights. Opening one needs no TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from kerasmt.config.base import Settings, validate
from kerasmt.config.decoding import DecodingConfig, ModelClass, WeightsChoice
from kerasmt.config.model import ModelConfig
from kerasmt.config.run import TrainConfig
from kerasmt.config.tasks import TASKS, LanguageModelConfig, QualityConfig, TaskName
from kerasmt.errors import UserError
from kerasmt.models.export_description import DESCRIPTION, Description
from kerasmt.runs.folder import CONFIG, FORMAT_VERSION, TOKENIZER, RunFolder, read_json, write_json
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord

MODEL = "model.json"


class ModelDescription(Settings):
    """`model.json`: the few of a run's settings that are needed to use its model."""

    task: TaskName = "translation"
    model_class: ModelClass = None
    model: ModelConfig = ModelConfig()
    decoding: DecodingConfig = DecodingConfig()
    lm: LanguageModelConfig = LanguageModelConfig()
    quality: QualityConfig = QualityConfig()
    max_length: int | None = 250
    batch_tokens: int = 2048

    @classmethod
    def of(cls, config: TrainConfig) -> Self:
        return cls(**{name: getattr(config, name) for name in cls.model_fields})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A run's own settings come first: early runs have no `model.json`, and users edit them."""
        if (folder / CONFIG).exists() or not (folder / MODEL).exists():
            return cls.of(RunRecord.read(RunFolder(folder)).config)
        values = read_json(folder / MODEL)
        RunFolder(folder).check_format(values.pop("format_version", FORMAT_VERSION))
        return validate(cls, values)

    def save(self, folder: Path) -> None:
        values = self.model_dump(mode="json", exclude=set(TASKS[self.task].unused))
        write_json(folder / MODEL, {"format_version": FORMAT_VERSION, **values})


@dataclass
class ModelFolder:
    """What a MODEL argument names: a run, a model trained from parts, or an export."""

    path: Path
    config: ModelDescription
    choice: WeightsChoice
    steps: Sequence[int]
    """The checkpoints whose weights are averaged; usually one."""
    export_format: str | None = None

    @classmethod
    def open(
        cls, model: str | Path, checkpoint: str | int = "best", average: int = 1, *tasks: str
    ) -> Self:
        """Fetch it if it is remote. If `tasks` are given, it must be of one of them."""
        given = {"model": str(model), "checkpoint": str(checkpoint), "average": average}
        choice = validate(WeightsChoice, given)
        path = locate(model, choice.checkpoint, choice.average)
        export = Description.load(path) if (path / DESCRIPTION).is_file() else None
        config = (
            ModelDescription(decoding=export.decoding) if export else ModelDescription.load(path)
        )
        if tasks and config.task not in tasks:
            kind, wanted = TASKS[config.task], " or ".join(TASKS[task].title for task in tasks)
            raise UserError(
                f"{model} is {kind.title}, and this needs {wanted}. "
                f"To use that model, run: kerasmt {kind.verb} {model}"
            )
        if export is None:
            return cls(path, config, choice, _choose(path, choice))
        if (choice.checkpoint, choice.average) != ("best", 1):
            raise UserError(
                f"{model} is an export, with one set of weights. "
                "--checkpoint and --average need the run's folder."
            )
        return cls(path, config, choice, export.steps, export.format)

    @property
    def tokenizer_folder(self) -> Path:
        return self.path / TOKENIZER

    def read_weights(self) -> dict[str, np.ndarray]:
        """The weights by name: the moving average if there is one, averaged over `steps`."""
        from kerasmt.models.weights import read_tensors

        run = RunFolder(self.path)
        total: dict[str, np.ndarray] = {}
        for step in self.steps:
            try:
                stored = read_tensors(run, step, ("weights", "average"))
            except ValueError as error:
                if step not in run.steps():  # A run that is still training has rotated it away.
                    self.steps = _choose(self.path, self.choice)
                    return self.read_weights()
                raise UserError(
                    f"{run.prefix(step)} is damaged ({error}). Choose another with --checkpoint: "
                    f"the steps are {', '.join(map(str, run.steps()))}."
                ) from None
            for name, array in (stored["weights"] | stored["average"]).items():
                total[name] = total.get(name, 0) + array / len(self.steps)
        return total


def _choose(path: Path, choice: WeightsChoice) -> list[int]:
    return RunFolder(path).choose(choice.checkpoint, choice.average)
