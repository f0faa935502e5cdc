"""The matrix between tokens and states, in either direction."""

from typing import Any

import keras
import tensorflow as tf

from kerasmt.config.model import ModelConfig
from kerasmt.models.sublayers import Part


class TokenEmbedding(Part):
    """A float32 matrix [vocabulary, width] that embeds tokens, scores them, or both."""

    def __init__(self, config: ModelConfig, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self.vocabulary_size = vocabulary_size

    def build(self, input_shape: Any = None) -> None:
        # With rows of length one half, a tied model starts close to the uniform distribution
        # instead of predicting its own input.
        self.matrix = self.add_weight(
            name="matrix",
            shape=(self.vocabulary_size, self.config.width),
            initializer=keras.initializers.RandomNormal(stddev=0.5 * self.config.width**-0.5),
            autocast=False,
        )

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """Embeddings times the root of the width: [...] to [..., width]."""
        # Gathering from the variable itself would make every later read of it a copy.
        embedded = tf.gather(tf.convert_to_tensor(self.matrix), ids) * self.config.width**0.5
        return tf.cast(embedded, self.compute_dtype)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        """Scores of all tokens in float32: [rows, length, width] to [rows, length, vocabulary]."""
        flat = tf.reshape(tf.cast(states, tf.float32), [-1, self.config.width])
        logits = tf.matmul(flat, self.matrix, transpose_b=True)
        return tf.reshape(logits, [tf.shape(states)[0], tf.shape(states)[1], self.vocabulary_size])
