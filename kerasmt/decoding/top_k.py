"""Choose the best entries in each row of a matrix."""

import math

import tensorflow as tf

from kerasmt.data.tokenization.tokens import PAD

_BLOCK = 64


def best_of(scores: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and indices of each row's `count` best, in order; of all if there are fewer."""
    return tf.math.top_k(scores, tf.minimum(count, tf.shape(scores)[1]))


def pick(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """From each row of `values`, the entries at that row of `indices`."""
    return tf.gather(values, indices, axis=1, batch_dims=1)


def best_tokens(scores: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The indices of `best_of`, for rows as long as a vocabulary. One with no score may be PAD.

    The best `count` tokens lie in the `count` blocks with the highest maxima. Finding those first
    is several times faster on a CPU, where a maximum is vectorised and `top_k` is not.
    """
    rows, size = tf.shape(scores)[0], scores.shape[1]
    if spare := -size % _BLOCK:
        scores = tf.pad(scores, [[0, 0], [0, spare]], constant_values=-math.inf)
    blocks = tf.reshape(scores, [rows, (size + spare) // _BLOCK, _BLOCK])
    _, chosen = best_of(tf.reduce_max(blocks, axis=2), count)
    _, places = best_of(tf.reshape(pick(blocks, chosen), [rows, -1]), tf.minimum(count, size))
    tokens = pick(chosen, places // _BLOCK) * _BLOCK + places % _BLOCK
    return tf.where(tokens < size, tokens, PAD)
