"""The matrix between tokens and states, in either direction."""

from typing import Any

import keras
import tensorflow as tf

from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.models.sublayers import Part


class TokenEmbedding(Part):
    """A float32 matrix [vocabulary, width] that embeds tokens, scores them, or both."""

    def __init__(
        self, config: ModelConfig, vocabulary_size: int, has_bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(config, **kwargs)
        self.vocabulary_size, self.has_bias = vocabulary_size, has_bias
        self.bias: keras.Variable | None = None

    def build(self, input_shape: Any = None) -> None:
        # With rows of length one half, a tied model starts close to the uniform distribution
        # instead of predicting its own input.
        self.matrix = self.add_weight(
            name="matrix",
            shape=(self.vocabulary_size, self.config.width),
            initializer=keras.initializers.RandomNormal(stddev=0.5 * self.config.width**-0.5),
            autocast=False,
        )
        if self.has_bias:
            self.bias = self.add_weight(
                name="bias", shape=(self.vocabulary_size,), initializer="zeros", autocast=False
            )

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """Embeddings, by default times the root of the width: [...] to [..., width]."""
        if self.config.begin_as_end:
            ids = tf.where(tf.equal(ids, BEGIN), END, ids)
        # Gathering from the variable itself would make every later read of it a copy.
        embedded = tf.gather(tf.convert_to_tensor(self.matrix), ids)
        if self.config.scale_embeddings:
            embedded *= self.config.width**0.5
        return tf.cast(embedded, self.compute_dtype)

    def logits(self, states: tf.Tensor, transposed: tf.Tensor | None = None) -> tf.Tensor:
        """Scores of all tokens in float32: [rows, length, width] to [rows, length, vocabulary].

        A caller that scores a few rows many times should pass the matrix already `transposed`.
        """
        flat = tf.reshape(tf.cast(states, tf.float32), [-1, self.config.width])
        matrix = self.matrix if transposed is None else transposed
        logits = tf.matmul(flat, matrix, transpose_b=transposed is None)
        if self.bias is not None:
            logits += self.bias
        return tf.reshape(logits, [tf.shape(states)[0], tf.shape(states)[1], self.vocabulary_size])
