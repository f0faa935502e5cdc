"""Label-smoothed cross-entropy, on logits or fused with the output projection."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf


class TokenLosses(NamedTuple):
    """Figures for each token, [tokens]. Only `loss` carries a gradient."""

    loss: tf.Tensor
    unsmoothed: tf.Tensor
    correct: tf.Tensor


@keras.saving.register_keras_serializable(package="kerasmt")
class LabelSmoothedCrossEntropy(keras.losses.Loss):
    """Cross-entropy of logits against integer labels, with `smoothing` spread over all classes.

    `smoothing=0` is plain cross-entropy. With `kl_divergence`, the smoothed labels' own entropy is
    subtracted: the gradients are the same, and a perfect model scores 0. The default reduction is
    the mean over tokens, by their sample weights.
    """

    def __init__(
        self,
        smoothing: float = 0.1,
        kl_divergence: bool = False,
        reduction: str | None = "mean_with_sample_weight",
        name: str | None = None,
    ) -> None:
        if not 0 <= smoothing < 1:
            raise ValueError(f"smoothing must be at least 0 and below 1, not {smoothing}")
        super().__init__(name=name, reduction=reduction, dtype="float32")
        self.smoothing = smoothing
        self.kl_divergence = kl_divergence

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        """Labels [...] and logits [..., classes] to losses [...]."""
        unsmoothed = tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.cast(y_true, tf.int32), y_pred
        )
        uniform = tf.reduce_logsumexp(y_pred, axis=-1) - tf.reduce_mean(y_pred, axis=-1)
        loss = (1 - self.smoothing) * unsmoothed + self.smoothing * uniform
        return loss - self._constant(y_pred.shape[-1])

    def fused(self, hidden: tf.Tensor, matrix: tf.Tensor, labels: tf.Tensor) -> TokenLosses:
        """The same loss for the logits `hidden @ matrix.T`, with one vocabulary-wide tensor kept.

        hidden: [tokens, width], in the dtype to multiply in; matrix: [classes, width], float32;
        labels: [tokens].
        """
        loss, unsmoothed, correct = _project_and_score(hidden, matrix, labels, self.smoothing)
        loss -= self._constant(matrix.shape[0])
        return TokenLosses(loss, tf.stop_gradient(unsmoothed), tf.stop_gradient(correct))

    def _constant(self, classes: int) -> float:
        if not (self.kl_divergence and self.smoothing):
            return 0.0
        other = self.smoothing / classes
        label = 1 - self.smoothing + other
        return -label * math.log(label) - (classes - 1) * other * math.log(other)

    def get_config(self) -> dict[str, Any]:
        own = {"smoothing": self.smoothing, "kl_divergence": self.kl_divergence}
        return {"name": self.name, "reduction": self.reduction} | own


def _project_and_score(
    hidden: tf.Tensor, matrix: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Smoothed loss, unsmoothed loss and whether the label wins, each [tokens].

    The gradient of the logits is softmax minus the smoothed labels. It is never built: the softmax
    part is two matrix products with the stored exponentials, and the labels' part needs only their
    rows of `matrix` and its mean row.
    """

    @tf.custom_gradient
    def score(hidden: tf.Tensor, matrix: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        dtype, classes = hidden.dtype, matrix.shape[0]
        states, table = tf.cast(hidden, tf.float32), tf.cast(matrix, dtype)
        logits = tf.cast(tf.matmul(hidden, table, transpose_b=True), tf.float32)
        highest = tf.reduce_max(logits, axis=1)
        exponentials = tf.exp(logits - highest[:, None])  # [tokens, classes]
        total = tf.reduce_sum(exponentials, axis=1)
        normaliser = highest + tf.math.log(total)
        label_logit = tf.gather(logits, labels, batch_dims=1)
        mean_row = tf.reduce_mean(matrix, axis=0)
        mean_logit = tf.reduce_sum(states * mean_row, axis=1)
        loss = normaliser - (1 - smoothing) * label_logit - smoothing * mean_logit

        def gradient(upstream: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            weight, stored = upstream[:, None], tf.cast(exponentials, dtype)
            expected_row = tf.cast(tf.matmul(stored, table), tf.float32) / total[:, None]
            wanted_row = (1 - smoothing) * tf.gather(matrix, labels) + smoothing * mean_row
            weighted = weight * states  # [tokens, width]
            softmax_part = tf.matmul(
                stored, tf.cast(weighted / total[:, None], dtype), transpose_a=True
            )
            for_matrix = (
                tf.cast(softmax_part, tf.float32)
                - (1 - smoothing) * tf.math.unsorted_segment_sum(weighted, labels, classes)
                - smoothing / classes * tf.reduce_sum(weighted, axis=0)
            )
            return tf.cast(weight * (expected_row - wanted_row), dtype), for_matrix

        correct = tf.cast(label_logit >= highest, tf.float32)
        return (loss, normaliser - label_logit, correct), gradient

    return score(hidden, matrix)
