"""R-Drop (Liang et al. 2021): two passes with different dropout should predict the same."""

from typing import NamedTuple

import tensorflow as tf

from kerasmt.training.sampled_softmax import Candidates

_EXCLUDED = -1e9  # Finite, so that two excluded logits differ by 0.


class Consistency(NamedTuple):
    """The term's weight, and the number of steps that go without it."""

    weight: float = 0.0
    after: int = 0


def disagreement(logits: tf.Tensor) -> tf.Tensor:
    """The mean of both KL divergences [tokens], from two passes' logits [2 * tokens, classes]."""
    first, second = tf.split(logits, 2)
    # The normalisers drop out, because the probabilities' differences add up to 0.
    differences = tf.nn.softmax(first) - tf.nn.softmax(second)
    return tf.reduce_sum(differences * (first - second), axis=1) / 2


def sampled_logits(
    hidden: tf.Tensor, matrix: tf.Tensor, labels: tf.Tensor, candidates: Candidates | None
) -> tf.Tensor:
    """[tokens, candidates and label]. As in the loss, the label counts once, drawn or not."""
    rows = matrix if candidates is None else tf.gather(matrix, candidates.ids)
    logits = tf.cast(tf.matmul(hidden, tf.cast(rows, hidden.dtype), transpose_b=True), tf.float32)
    if candidates is None:
        return logits
    is_label = tf.equal(labels[:, None], candidates.ids)
    others = tf.where(is_label, _EXCLUDED, logits + tf.math.log(candidates.weights))
    label = tf.reduce_sum(tf.cast(hidden, tf.float32) * tf.gather(matrix, labels), axis=1)
    return tf.concat([others, label[:, None]], axis=1)
