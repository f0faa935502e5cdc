"""Adafactor for fine-tuning: hardly any memory, and steps in proportion to each weight's size."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasmt.training.optimizers.local import LocalOptimizer

_EPSILON, _SMALLEST_SIZE, _DECAY_POWER = 1e-30, 1e-3, -0.8


@keras.saving.register_keras_serializable(package="kerasmt")
class CompactAdafactor(LocalOptimizer):
    """Adafactor (Shazeer and Stern 2018), whose rate is a share of each variable's own size.

    Keras's keeps a full copy of each matrix beside its two factors. This keeps only the factors.

    Args:
        learning_rate: a number or a schedule.
        embedding_rate_ratio: token embeddings move at this share of the rate.
        **kwargs: `keras.optimizers.Optimizer`'s.
    """

    def __init__(
        self, learning_rate: Any = 0.001, embedding_rate_ratio: float = 0.25, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.embedding_rate_ratio = embedding_rate_ratio

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._is_embedding = [one.path.endswith("embedding/matrix") for one in variables]
        self._squares = [
            [
                self.add_variable(shape, name=f"{variable.path}_{part}".replace("/", "_"))
                for part, shape in _factor_shapes(tuple(variable.shape)).items()
            ]
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        squares = self._follow(self._squares[index], ops.square(gradient))
        update = gradient * ops.rsqrt(squares[-1])
        if len(squares) == 2:
            rows = squares[0] / ops.mean(squares[0])
            if self._is_embedding[index]:
                # Most tokens are absent from a small corpus. Scaling their faint gradients up to
                # full steps would make the model forget them.
                rows = ops.maximum(rows, 1.0)
                learning_rate = learning_rate * self.embedding_rate_ratio
            update *= ops.rsqrt(rows)
        size = ops.maximum(_root_mean_square(variable), _SMALLEST_SIZE)
        rate = learning_rate * size / ops.maximum(_root_mean_square(update), 1.0)
        self.assign_sub(variable, rate * update)

    def _follow(self, averages: Sequence[keras.Variable], squared: Any) -> list[Any]:
        """Move the running means of the squared gradient, and give their new values."""
        share = ops.power(ops.cast(self.iterations + 1, "float32"), _DECAY_POWER)
        means = [squared]
        if len(averages) == 2:
            means = [ops.mean(squared, axis, keepdims=True) for axis in (-1, -2)]
        values = [
            (1 - share) * average + share * (mean + _EPSILON)
            for average, mean in zip(averages, means, strict=True)
        ]
        for average, value in zip(averages, values, strict=True):
            self.assign(average, value)
        return values

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"embedding_rate_ratio": self.embedding_rate_ratio}


def _factor_shapes(shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    if len(shape) != 2:
        return {"squares": shape}
    return {"rows": (shape[0], 1), "columns": (1, shape[1])}


def _root_mean_square(values: Any) -> Any:
    return ops.sqrt(ops.mean(ops.square(values)))
