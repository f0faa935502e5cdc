"""Updates that each device can make by itself, and so compile with XLA."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

# Keras's `apply` does these around the update itself.
_EXTRAS = (
    *("clipnorm", "clipvalue", "global_clipnorm"),
    *("use_ema", "loss_scale_factor", "gradient_accumulation_steps"),
)


class LocalOptimizer(keras.optimizers.Optimizer):
    """Keras's `apply` sends one device's gradients to all others, and XLA cannot hold that.

    `apply_locally` touches only the current device's copy of each variable.
    """

    _undecayed: frozenset[str] = frozenset()

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        super().exclude_from_weight_decay(var_list, var_names)
        self._undecayed = frozenset(variable.path for variable in var_list or ())

    def decays(self, variable: keras.Variable) -> bool:
        return variable.path not in self._undecayed

    def apply_locally(
        self, rate: tf.Tensor, gradients: Sequence[tf.Tensor], variables: Sequence[keras.Variable]
    ) -> None:
        for gradient, variable in zip(gradients, variables, strict=True):
            if self.weight_decay and self.decays(variable):
                variable.value.assign_sub(variable.value * self.weight_decay * rate)
            self.update_step(gradient, variable.value, rate)
        self.iterations.value.assign_add(1)


@keras.saving.register_keras_serializable(package="kerasmt")
class LocalAdamW(LocalOptimizer, keras.optimizers.AdamW):
    """Keras's AdamW, with the same variables."""


def can_apply_locally(optimizer: keras.Optimizer, variables: Sequence[keras.Variable]) -> bool:
    return (
        isinstance(optimizer, LocalOptimizer)
        and not any(getattr(optimizer, name) for name in _EXTRAS)
        and not any(variable.constraint for variable in variables)
    )
