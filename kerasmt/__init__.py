"""Train Transformer translation models with Keras 3 and TensorFlow.

The names in `__all__` are the public API. Each is imported on first use, so that commands which
need no TensorFlow never wait for it.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES: dict[str, str] = {
    "Trainer": "api.trainer",
    "Translator": "api.translator",
    "Translation": "text.raw",
    "Flag": "text.flags",
    "PairScore": "text.scoring",
    "TextGenerator": "api.generator",
    "TextTokenizer": "data.tokenization.text_tokenizer",
    "train_language_model": "api.lm_training",
    "train_language_model_on_ids": "api.lm_training",
    "LanguageModelStatistics": "api.lm_training",
    "Classifier": "api.predictors",
    "Prediction": "api.predictors",
    "QualityEstimator": "api.predictors",
    "QualityEstimate": "api.predictors",
    "evaluate_model": "api.evaluation",
    "export_model": "export.writing",
    "Transformer": "models.transformer",
    "Sublayers": "models.sublayers",
    "SelfAttention": "models.sublayers",
    "CrossAttention": "models.sublayers",
    "FeedForward": "models.sublayers",
    "GPT": "models.gpt",
    "SequenceLoader": "data.batching.loader",
    "Vocabulary": "data.tokenization.vocabulary",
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

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kerasmt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kerasmt.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
