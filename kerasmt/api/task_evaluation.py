"""Measure a language model, a classifier or a quality estimator on a test set."""

import math
from typing import Any

from kerasmt.config.base import flag
from kerasmt.config.data import ReadingConfig
from kerasmt.config.decoding import WeightsChoice
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.config.tasks import TASKS
from kerasmt.errors import UserError
from kerasmt.runs.stored import StoredRun


def evaluate_task(run: StoredRun, config: EvaluationConfig) -> dict[str, Any]:
    """The task's figures, and what was measured."""
    kind, of_reading = TASKS[run.config.task], set(ReadingConfig.model_fields)
    useful = {"test", *WeightsChoice.model_fields, *of_reading - kind.unused}
    if useless := sorted(config.model_fields_set - useful):
        raise UserError(f"{flag(useless[0])} means nothing for {kind.title}. Leave it out.")
    reading = ReadingConfig(**config.model_dump(include=of_reading))

    from kerasmt.tasks.table import TASK_CLASSES

    figures = TASK_CLASSES[run.config.task].evaluate(run, config.test, reading)
    return {name: _finite(value) for name, value in figures.items()} | {
        "task": run.config.task,
        "model": config.model,
        "checkpoint": config.checkpoint,
        "steps": list(run.steps),
        "test": list(config.test),
    }


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
