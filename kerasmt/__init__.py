"""Train Transformer translation models with Keras 3 and TensorFlow.

The names in `__all__` are the public API. Each is imported on first use, so that commands which
need no TensorFlow never wait for it.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES: dict[str, str] = {
    "Trainer": "api.trainer",
    "Translator": "api.translator",
    "Translation": "decoding.text",
    "PairScore": "decoding.scoring",
    "TextGenerator": "api.generator",
    "TextTokenizer": "data.text",
    "train_language_model": "api.language_model",
    "train_language_model_on_ids": "api.language_model",
    "LanguageModelStatistics": "api.language_model",
    "Classifier": "api.predictors",
    "Prediction": "api.predictors",
    "QualityEstimator": "api.predictors",
    "QualityEstimate": "api.predictors",
    "evaluate_model": "api.evaluation",
    "export_model": "api.exports.writing",
    "Transformer": "models.transformer",
    "GPT": "models.gpt",
    "SequenceLoader": "data.loader",
    "Vocabulary": "data.vocabulary",
    "LabelSmoothedCrossEntropy": "training.losses",
    "InverseSquareRoot": "training.schedules",
    "ReduceOnPlateau": "training.schedules",
    "WarmupCosine": "training.schedules",
    "WarmupLinear": "training.schedules",
    "WarmupStableDecay": "training.schedules",
    "Callback": "training.callbacks",
    "CheckpointEvent": "training.callbacks",
    "LogEvent": "training.callbacks",
    "Sample": "training.callbacks",
    "StartEvent": "training.callbacks",
    "StepEvent": "training.callbacks",
    "TrainingResult": "training.callbacks",
    "ValidationEvent": "training.callbacks",
    "DecodingConfig": "config.decoding",
    "ModelConfig": "config.model",
    "ReportConfig": "config.reporting",
    "TokenizerConfig": "config.data",
    "TrainConfig": "config.run",
    "TrainerConfig": "config.training",
    "TrainingError": "errors",
    "UserError": "errors",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kerasmt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kerasmt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
