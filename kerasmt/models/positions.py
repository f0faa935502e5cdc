"""What a token may see and where it stands, in rows that hold several sequences.

A row's segments number its sequences from 1, with 0 for padding. Each sequence is contiguous.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

ROTARY_BASE = 10_000.0

# Finite, so that a query with nothing to see still has a finite softmax and gradient.
_HIDDEN = -1e9


def positions_in(segments: tf.Tensor) -> tf.Tensor:
    """Each token's index in its own sequence: [rows, length] to [rows, length]."""
    return tf.reduce_sum(tf.cast(causal_mask(segments), tf.int32), axis=-1) - 1


def segment_mask(query_segments: tf.Tensor, key_segments: tf.Tensor) -> tf.Tensor:
    """Whether a query and a key belong to the same example: [rows, queries, keys]."""
    return tf.equal(query_segments[:, :, None], key_segments[:, None, :])


def causal_mask(segments: tf.Tensor) -> tf.Tensor:
    """Whether a key is in the query's sequence and not after it: [rows, length, length]."""
    index = tf.range(tf.shape(segments)[1])
    return segment_mask(segments, segments) & (index[:, None] >= index[None, :])


def attention_bias(mask: tf.Tensor) -> tf.Tensor:
    """A mask [rows, queries, keys] as a float32 term for the scores: [rows, 1, queries, keys]."""
    return tf.expand_dims(tf.where(mask, 0.0, _HIDDEN), 1)


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """Sinusoidal encodings in float32: [rows, length] to [rows, length, width].

    The layout is the one built into CTranslate2, so an export needs no table and has no length
    limit: all sines and then all cosines, with the first token at time 1.
    """
    half = width // 2
    frequencies = np.exp(-math.log(10_000) * np.arange(half) / max(half - 1, 1))
    angles = tf.cast(positions + 1, tf.float32)[..., None] * frequencies.astype("float32")
    return tf.concat([tf.sin(angles), tf.cos(angles)], axis=-1)


class Rotation(NamedTuple):
    """Rotary positions, computed once for all layers. Both are [rows, 1, length, head width].

    Feature i turns together with feature i + head width / 2: the halves are not interleaved.
    """

    cosines: tf.Tensor
    signed_sines: tf.Tensor

    @classmethod
    def at(cls, positions: tf.Tensor, head_width: int, dtype: str) -> "Rotation":
        """The rotation for `positions` [rows, length]."""
        frequencies = ROTARY_BASE ** -(np.arange(0, head_width, 2) / head_width)
        # The sine is odd and the cosine even, so a negative angle gives just the sign needed.
        signed = np.concatenate([-frequencies, frequencies]).astype("float32")
        angles = tf.cast(positions, tf.float32)[:, None, :, None] * signed
        return cls(tf.cast(tf.cos(angles), dtype), tf.cast(tf.sin(angles), dtype))

    def turn(self, heads: tf.Tensor) -> tf.Tensor:
        """Rotate queries or keys [rows, heads, length, head width]."""
        first, second = tf.split(heads, 2, axis=-1)
        return heads * self.cosines + tf.concat([second, first], axis=-1) * self.signed_sines
