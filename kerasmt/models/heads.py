"""A body with a head: the classifier and the quality estimator."""

from typing import Any

import keras
import tensorflow as tf

from kerasmt.models.backbones import Inputs

BACKBONE_INPUTS = ("tokens", "mask", "types")


class TextModel(keras.Model):
    """Gives float32 `text` [rows, text outputs] and `tokens` [rows, length, token outputs].

    A text's outputs come from the mean of its tokens' states.
    """

    def __init__(self, body: Any, text_outputs: int, token_outputs: int = 0, **kwargs: Any) -> None:
        super().__init__(dtype=body.dtype_policy, **kwargs)
        self.body, self._sizes = body, (text_outputs, token_outputs)
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if self.built:
            return
        self.body.build()
        self.text_head = self._head("text_head", self._sizes[0])
        self.token_head = self._head("token_head", self._sizes[1]) if self._sizes[1] else None

    def call(self, inputs: Inputs, training: bool | None = None) -> dict[str, tf.Tensor]:
        states = tf.cast(self.body(inputs, training=training), tf.float32)
        mask = tf.cast(inputs["mask"], tf.float32)[..., None]
        mean = tf.math.divide_no_nan(tf.reduce_sum(states * mask, 1), tf.reduce_sum(mask, 1))
        outputs = {"text": self.text_head(mean)}
        return outputs | ({} if self.token_head is None else {"tokens": self.token_head(states)})

    def read(self, batch: Inputs, training: bool | None = None) -> dict[str, tf.Tensor]:
        """The outputs for a batch that may hold answers too."""
        return self(
            {name: batch[name] for name in BACKBONE_INPUTS if name in batch}, training=training
        )

    def _head(self, name: str, outputs: int) -> keras.layers.Dense:
        # Small weights, so that the first gradients do not undo what the body has learned.
        start = keras.initializers.RandomNormal(stddev=0.01)
        head = keras.layers.Dense(outputs, kernel_initializer=start, name=name, dtype="float32")
        head.build((None, self.body.width))
        return head
