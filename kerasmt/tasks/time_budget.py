"""`--time-budget`: time some real updates, undo them, and work out how many steps fit."""

import itertools
import logging
import math
import statistics
import time
from typing import Any

import keras

from kerasmt.config.run import TrainConfig
from kerasmt.distributed.replicas import replicas_of
from kerasmt.reporting.figures import format_duration
from kerasmt.tasks.task import Task
from kerasmt.training.batch_stream import BatchStream
from kerasmt.training.objectives import Objective
from kerasmt.training.step import Step

logger = logging.getLogger("kerasmt")

_FEWEST_TIMED, _TIMED_SHARE, _LONGEST_TIMING = 5, 0.015, 120
# Decoding a validation batch takes about as long as this many updates.
_UPDATES_FOR_A_VALIDATION_BATCH = 4
_VALIDATION_SHARE, _MOST_VALIDATIONS = 0.04, 10
_FEWEST_STEPS = 10


def plan_steps(
    task: Task, parts: tuple[keras.Model, Objective, keras.Optimizer], strategy: Any, started: float
) -> tuple[dict[str, int], Step]:
    """The run's `max_steps` and `valid_every`, and the step, whose gradients are now compiled.

    The model is left as it was found. The optimizer is spent, so the step needs a new one.
    """
    (model, objective, optimizer), config = parts, task.config
    replicas, stream = replicas_of(strategy), BatchStream(task.train_loader, objective.prepare)
    with replicas.scope():
        objective.build(model, stream.example)
    step, weights = Step(model, optimizer, objective, config, replicas), model.get_weights()
    compiling: list[float] = []
    timed: list[float] = []
    enough = min(_TIMED_SHARE * config.budget_seconds, _LONGEST_TIMING)
    for update in itertools.chain.from_iterable(map(stream.epoch, itertools.count())):
        began = time.monotonic()
        outcome = step.train(update.batches, 0, loss_scale=1.0)
        (compiling if outcome.compiled else timed).append(time.monotonic() - began)
        if replicas.from_chief(lambda: len(timed) >= _FEWEST_TIMED and sum(timed) >= enough):
            break
    model.set_weights(weights)
    # The update is compiled again for its final schedule, and validation has yet to be traced.
    shapes_left = len(getattr(task.train_loader, "shapes", ())) - len(compiling)
    overhead = compiling[0] * (0.5 + 0.6 * max(0, shapes_left))
    left = config.budget_seconds - (time.monotonic() - started) - overhead
    batches = sum(1 for _ in task.valid_loader or ())
    return replicas.from_chief(lambda: fit(config, left, statistics.mean(timed), batches)), step


def fit(config: TrainConfig, seconds: float, update: float, valid_batches: int) -> dict[str, int]:
    """The steps and validations that fill `seconds`, if an update takes `update` seconds."""
    slots = seconds / update
    validation = max(1, valid_batches * _UPDATES_FOR_A_VALIDATION_BATCH)
    if config.valid_every:
        count = slots / (config.valid_every + validation)
    else:
        count = min(_MOST_VALIDATIONS, max(1, int(_VALIDATION_SHARE * slots / validation)))
    steps = int(slots - (math.ceil(count) + config.validate_first) * validation)
    if steps < _FEWEST_STEPS:
        logger.warning("--time-budget %s is too short to start and validate.", config.time_budget)
        steps = _FEWEST_STEPS
    logger.info(
        "An update takes %.2g s, so the %s that are left allow %s steps.",
        *(update, format_duration(max(0, seconds)), f"{steps:,}"),
    )
    return {"max_steps": steps, "valid_every": config.valid_every or math.ceil(steps / count)}
