"""Choosing the next tokens: the best ones, or at random with a seed for each sentence."""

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


def truncate(logits: tf.Tensor, top_k: tf.Tensor, top_p: tf.Tensor) -> tf.Tensor:
    """Keep each row's `top_k` likeliest tokens, then the fewest of them that hold `top_p`.

    The rest of `logits` [rows, vocabulary] become minus infinity. A `top_k` of 0 keeps all.
    """

    def cut() -> tf.Tensor:
        size = tf.shape(logits)[1]
        best = tf.math.top_k(logits, tf.where(top_k > 0, tf.minimum(top_k, size), size)).values
        mass_before = tf.cumsum(tf.nn.softmax(best), axis=1, exclusive=True)
        least = tf.reduce_min(tf.where(mass_before <= top_p, best, math.inf), 1, keepdims=True)
        return tf.where(logits >= least, logits, -math.inf)

    return tf.cond((top_k > 0) | (top_p < 1), cut, lambda: logits)


def draw(logits: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """One token [rows, 1] for each row of `logits`, decided by its int64 seed and the step.

    This is the Gumbel-max trick. Unlike a search in cumulative sums, it is almost never swayed by
    the rounding that differs between batch sizes.
    """

    def uniform(seed: tf.Tensor) -> tf.Tensor:
        key = tf.stack([seed, tf.cast(step, tf.int64)])
        return tf.random.stateless_uniform(tf.shape(logits)[1:], key, minval=1e-20, maxval=1)

    noise = -tf.math.log(-tf.math.log(tf.map_fn(uniform, seeds, fn_output_signature=tf.float32)))
    return tf.argmax(logits + noise, axis=1, output_type=tf.int32)[:, None]
