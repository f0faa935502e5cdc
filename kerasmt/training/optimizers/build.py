"""Keras optimizers from a run's settings, and the weights that they leave alone."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import keras

from kerasmt.config.base import suggest
from kerasmt.config.training import OptimizerConfig
from kerasmt.errors import UserError
from kerasmt.training.optimizers.adafactor import CompactAdafactor
from kerasmt.training.optimizers.local import LocalAdamW
from kerasmt.training.optimizers.muon import BatchedMuon

_NOT_ALGORITHMS = ("Optimizer", "LossScaleOptimizer", "MultiOptimizer")


@keras.saving.register_keras_serializable(package="kerasmt")
class UncorrectedAdam(keras.optimizers.Adam):
    """Adam, or with `weight_decay` AdamW, that leaves its moments biased towards zero."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        # Keras always corrects, by a factor on the rate. This is its inverse.
        step = keras.ops.cast(self.iterations + 1, "float32")
        undo = (1 - self.beta_1**step) / keras.ops.sqrt(1 - self.beta_2**step)
        super().update_step(gradient, variable, learning_rate * undo)


def build_optimizer(
    config: OptimizerConfig,
    schedule: Any,
    variables: Sequence[keras.Variable],
    precision: str = "float32",
) -> keras.optimizers.Optimizer:
    """An optimizer that decays only the matrices among `variables`, for a model in `precision`."""
    kind = _optimizer_class(config.name) if config.bias_correction else UncorrectedAdam
    arguments: dict[str, Any] = {"weight_decay": config.weight_decay}
    if "beta_1" in inspect.signature(kind).parameters:
        arguments |= {"beta_1": config.beta_1, "beta_2": config.beta_2}
    if kind is keras.optimizers.Muon:
        arguments |= {
            "adam_beta_1": config.beta_1,
            "adam_beta_2": config.beta_2,
            "adam_lr_ratio": config.adam_rate_ratio,
            # Keras decays Adam's variables at Muon's rate, not at their own.
            "adam_weight_decay": config.weight_decay * config.adam_rate_ratio,
            "rms_rate": None,
        }
        if not config.options:
            kind, arguments["ns_steps"] = BatchedMuon, config.newton_schulz_steps
    try:
        optimizer = kind(learning_rate=schedule, **(arguments | config.options))
    except (TypeError, ValueError) as error:
        raise UserError(f"{config.name} refuses --optimizer.options: {error}") from None
    if isinstance(optimizer, BatchedMuon):
        optimizer.block_width = config.block_width
        optimizer.iteration_dtype = precision if precision == "bfloat16" else "float32"
    exempt = [variable for variable in variables if not _decays(variable, config)]
    optimizer.exclude_from_weight_decay(var_list=exempt)
    return optimizer


def _decays(variable: keras.Variable, config: OptimizerConfig) -> bool:
    is_matrix = variable.ndim > 1 and variable.name != "bias"  # Keras's attention has 2-D biases.
    return is_matrix and (config.decay_embeddings or "embedding" not in variable.path)


def _optimizer_class(name: str) -> type[keras.optimizers.Optimizer]:
    known = {
        title.lower(): kind
        for title, kind in inspect.getmembers(keras.optimizers, inspect.isclass)
        if issubclass(kind, keras.optimizers.Optimizer) and title not in _NOT_ALGORITHMS
    } | {"adamw": LocalAdamW, "compact_adafactor": CompactAdafactor}
    if name not in known:
        raise UserError(
            f"--optimizer.name cannot be {name!r}. Choose from {', '.join(known)}."
            + suggest(name, known)
        )
    return known[name]


def freeze(model: keras.Model, parts: Sequence[str]) -> None:
    """Stop training the weights whose paths hold one of `parts` as whole words."""
    for part in parts:
        pattern = re.compile(rf"(^|[/_]){re.escape(part.strip('/'))}($|[/_])")
        matching = [weight for weight in model.weights if pattern.search(weight.path)]
        if not matching:
            known = dict.fromkeys(weight.path.split("/")[1] for weight in model.weights)
            example = model.weights[len(model.weights) // 2].path.split("/", 1)[1]
            raise UserError(
                f"--freeze {part} matches no weight. The parts are {', '.join(known)}, and those "
                f"within them, as in {example}."
            )
        for weight in matching:
            weight.trainable = False
    if not model.trainable_weights:
        raise UserError("--freeze leaves nothing to train. Freeze fewer parts.")
