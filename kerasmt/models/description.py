"""What a model's folder says of its model."""

from pathlib import Path
from typing import Self

from kerasmt.config.base import Settings, validate
from kerasmt.config.decoding import DecodingConfig, ModelClass
from kerasmt.config.model import ModelConfig
from kerasmt.config.run import TrainConfig
from kerasmt.config.tasks import TASKS, LanguageModelConfig, QualityConfig, TaskName
from kerasmt.runs.folder import CONFIG, FORMAT_VERSION, RunFolder, read_json, write_json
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
