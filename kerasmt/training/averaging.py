"""An exponential moving average of the weights."""

import contextlib
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf


class MovingAverage:
    """Follows `weights`. With no decay it holds nothing and does nothing."""

    def __init__(self, weights: Sequence[keras.Variable], decay: float | None) -> None:
        self._decay = decay or 0.0
        self.pairs = [
            (weight, tf.Variable(tf.identity(weight.value), trainable=False))
            for weight in (weights if decay else ())
        ]

    def update(self, step: tf.Tensor) -> None:
        """Follow update `step + 1`. Early on the decay is lower, to forget the random start."""
        decay = tf.minimum(self._decay, step / (step + 10))
        for weight, average in self.pairs:
            average.assign(decay * average + (1 - decay) * weight.value)

    @contextlib.contextmanager
    def in_place_of_weights(self) -> Iterator[None]:
        """Let the model hold the average for a while."""
        with contextlib.ExitStack() as undo:
            for weight, average in self.pairs:
                undo.callback(weight.assign, tf.identity(weight.value))
                weight.assign(tf.identity(average))
            yield
