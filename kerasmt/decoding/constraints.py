"""Tokens that a hypothesis may not take next."""

import math

import tensorflow as tf

from kerasmt.data.tokenization.tokens import BEGIN, END, PAD


def forbid(
    log_probabilities: tf.Tensor,
    prefixes: tf.Tensor,
    banned: tf.Tensor,
    ngram: tf.Tensor,
    forced_lengths: tf.Tensor,
) -> tf.Tensor:
    """Set forbidden tokens to minus infinity. The others keep the model's own values.

    Args:
        log_probabilities: [hypotheses, vocabulary].
        prefixes: BEGIN and the tokens so far, [hypotheses, length].
        banned: tokens that no translation may hold, besides PAD and BEGIN.
        ngram: the length of the runs that may not repeat, or 0.
        forced_lengths: how many tokens were given, [hypotheses]. END may not follow them at once.
    """
    hypotheses, length = tf.shape(prefixes)[0], tf.shape(prefixes)[1]
    too_early = tf.where(tf.equal(length, 1 + forced_lengths), END, PAD)[:, None]
    always = tf.concat([[PAD, BEGIN], banned], axis=0)
    repeats = tf.cond(
        (ngram > 0) & (length > ngram),
        lambda: _repeating_tokens(prefixes, ngram),
        lambda: prefixes[:, :0],
    )
    tokens = tf.concat([tf.tile(always[None], [hypotheses, 1]), too_early, repeats], axis=1)
    rows = tf.broadcast_to(tf.range(hypotheses)[:, None], tf.shape(tokens))
    return tf.tensor_scatter_nd_update(
        log_probabilities, tf.stack([rows, tokens], axis=-1), tf.fill(tf.shape(tokens), -math.inf)
    )


def _repeating_tokens(prefixes: tf.Tensor, ngram: tf.Tensor) -> tf.Tensor:
    """For each n-gram so far, the token that would repeat it, or PAD: [hypotheses, n-grams]."""
    length = tf.shape(prefixes)[1]
    offsets = tf.range(length - ngram + 1)[:, None] + tf.range(ngram)
    ngrams = tf.gather(prefixes, offsets, axis=1)  # [hypotheses, n-grams, ngram]
    latest = prefixes[:, None, length - ngram + 1 :]
    begins_alike = tf.reduce_all(tf.equal(ngrams[:, :, :-1], latest), axis=-1)
    return tf.where(begins_alike, ngrams[:, :, -1], PAD)
