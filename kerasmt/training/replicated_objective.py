"""`KerasObjective` under a strategy."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from kerasmt.training.keras_objective import KerasObjective, _FunctionLoss


class ReplicatedKerasObjective(KerasObjective):
    """Within a replica, Keras divides a loss's mean by the number of replicas as well."""

    def __init__(self, criterion: Any, metrics: Sequence[Any]) -> None:
        super().__init__(criterion, metrics)
        self._mean_of_ones = _FunctionLoss(self._tally.call)

    def _elements(self, targets: Any, outputs: Any, weights: Any) -> tf.Tensor:
        elements = super()._elements(targets, outputs, weights)
        return tf.math.divide_no_nan(elements, self._mean_of_ones(targets, outputs))
