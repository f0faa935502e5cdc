"""Dropout whose mask costs next to nothing under XLA."""

import keras
import tensorflow as tf

_GOLDEN_RATIO = 0x9E3779B9


class HashedDropout(keras.layers.Dropout):
    """Keras's dropout for states [tokens, width], with a mask hashed from the seed and the index.

    Compiled for a CPU, TensorFlow's Philox generator takes longer than all the rest of a small
    model's layers. This hash is a few integer operations that fuse with their neighbours, and it
    gives the same mask with and without XLA. The seed generator is the usual one.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return inputs
        seed, threshold = tf.cast(self.seed_generator.next(), tf.uint32), int(self.rate * 2**32)
        kept = _noise(seed, tf.shape(inputs)) >= threshold
        kept.set_shape(inputs.shape)
        return inputs * (tf.cast(kept, inputs.dtype) * (1 / (1 - self.rate)))


@tf.function(
    input_signature=[tf.TensorSpec([2], tf.uint32), tf.TensorSpec([2], tf.int32)], autograph=False
)
def _noise(seed: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Even uint32 bits [tokens, width]. It is traced once, and not again for every layer."""
    rows, columns = (tf.cast(tf.range(shape[axis]), tf.uint32) for axis in (0, 1))
    row_keys = _mix(_mix(rows + _mix(seed[0])) ^ _mix(seed[1] + _GOLDEN_RATIO))
    return _mix(row_keys[:, None] + columns * _GOLDEN_RATIO)


def _mix(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser, in which each bit of a uint32 sways all the others."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * factor
    return bits ^ tf.bitwise.right_shift(bits, 16)
