"""Random choice of the next token, with randomness that belongs to each sentence."""

import math

import tensorflow as tf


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
