"""R-Drop (Liang et al. 2021): two passes with different dropout should predict the same."""

from typing import NamedTuple

import tensorflow as tf

from kerasmt.training.candidates import Candidates


class Consistency(NamedTuple):
    """The term's weight, and the number of steps that go without it."""

    weight: float = 0.0
    after: int = 0


def disagreement(hidden: tf.Tensor, matrix: tf.Tensor, candidates: Candidates | None) -> tf.Tensor:
    """The mean of the two KL divergences between two passes' predictions, [tokens].

    hidden: [2 * tokens, width], one pass after the other; matrix: [classes, width]. With
    `candidates`, the predictions are estimated from those classes.
    """
    rows = matrix if candidates is None else tf.gather(matrix, candidates.ids)
    logits = tf.cast(tf.matmul(hidden, tf.cast(rows, hidden.dtype), transpose_b=True), tf.float32)
    if candidates is not None:
        logits += tf.math.log(candidates.weights)
    first, second = tf.split(logits, 2)
    # The normalisers drop out, because the probabilities' differences add up to 0.
    differences = tf.nn.softmax(first) - tf.nn.softmax(second)
    return tf.reduce_sum(differences * (first - second), axis=1) / 2
