"""An objective's sums over any loader, outside the training loop."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from kerasmt.training.losses import LabelSmoothedCrossEntropy
from kerasmt.training.objectives import Batch, Objective, Tensors, TokenObjective, add_sums


class Meter:
    """Measures a model's live weights, on one device and without dropout."""

    def __init__(self, model: keras.Model, objective: Objective) -> None:
        self._model, self._objective = model, objective
        self._measure = tf.function(self._sums_of, reduce_retracing=True, autograph=False)

    def sums(
        self, loader: Iterable[Any], check: Callable[[], None] = lambda: None
    ) -> dict[str, Any]:
        """The counts and metric sums of all batches. `check` is called before each."""
        total: dict[str, Any] = {}
        for batch in map(self._objective.prepare, loader):
            check()
            counts = self._objective.count(self._model, batch)
            tensors = {name: tf.constant(count, tf.float32) for name, count in counts.items()}
            total = add_sums(total, counts, self._measure(batch, tensors))
        return total

    def _sums_of(self, batch: Batch, counts: Tensors) -> Tensors:
        return self._objective.loss(self._model, batch, counts, training=False)[1]


def mean_token_metrics(model: keras.Model, loader: Iterable[Any]) -> dict[str, float]:
    """Unsmoothed loss, perplexity and accuracy over all of a loader's tokens."""
    objective = TokenObjective(LabelSmoothedCrossEntropy(smoothing=0))
    return objective.summarize(Meter(model, objective).sums(loader))
