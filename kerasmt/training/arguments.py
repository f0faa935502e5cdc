"""Checks and conversions of what users pass to `Trainer`."""

from collections.abc import Sequence
from typing import Any

import keras

from kerasmt.config.training import TrainerConfig
from kerasmt.errors import UserError
from kerasmt.training.keras_objective import KerasObjective
from kerasmt.training.losses import LabelSmoothedCrossEntropy
from kerasmt.training.objectives import Objective, TokenObjective
from kerasmt.training.state import higher_is_better


def objective_for(model: keras.Model, criterion: Any, metrics: Sequence[Any]) -> Objective:
    if isinstance(criterion, Objective):
        return criterion
    fusable = isinstance(criterion, LabelSmoothedCrossEntropy) and hasattr(model, "output_matrix")
    if fusable and not metrics and criterion.reduction == "mean_with_sample_weight":
        return TokenObjective(criterion)
    return KerasObjective(criterion, metrics)


def bare_optimizer(optimizer: keras.optimizers.Optimizer | str) -> keras.optimizers.Optimizer:
    """The trainer does loss scaling and accumulation itself."""
    optimizer = keras.optimizers.get(optimizer)
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    if optimizer.gradient_accumulation_steps or optimizer.loss_scale_factor:
        raise UserError(
            "Leave gradient_accumulation_steps and loss_scale_factor out of the optimizer: use "
            "Trainer(accumulate=N), and a float16 model has its loss scaled."
        )
    return optimizer


def checked_config(config: TrainerConfig, validates: bool, accumulate: int) -> TrainerConfig:
    higher_is_better(config)
    if accumulate < 1:
        raise UserError(f"accumulate must be at least 1, not {accumulate}.")
    if config.patience and not validates:
        raise UserError("Early stopping needs a val_loader.")
    unlimited = not (config.max_steps or config.max_epochs or config.patience or config.time_limit)
    return config.model_copy(update={"max_epochs": 1}) if unlimited else config


def describe_optimizer(optimizer: keras.optimizers.Optimizer) -> dict[str, Any]:
    """What must stay the same on resume. Its name depends on what the process built before."""
    described = {"class": type(optimizer).__name__}
    try:
        config = optimizer.get_config()
    except NotImplementedError:  # A user's own schedule need not describe itself.
        return described
    rate = config["learning_rate"]
    if isinstance(rate, dict) and rate["class_name"] in ("__lambda__", "function"):
        config["learning_rate"] = "a function"
    return described | {name: one for name, one in config.items() if name != "name"}
