"""A backbone with a head: the classifier and the quality estimator."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmt.data.batching.examples import Example, ExampleLoader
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
        # Small weights, so that the first gradients do not undo what the backbone has learned.
        start = keras.initializers.RandomNormal(stddev=0.01)
        head = keras.layers.Dense(outputs, kernel_initializer=start, name=name, dtype="float32")
        head.build((None, self.body.width))
        return head


class Predictor:
    """Runs a model on batches of any shape. It is traced once."""

    def __init__(self, model: TextModel, batch_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        signature = [{name: tf.TensorSpec([None, None], tf.int32) for name in BACKBONE_INPUTS}]
        self._read = tf.function(model.read, input_signature=signature, autograph=False)

    def read(self, examples: Sequence[Example]) -> list[dict[str, np.ndarray]]:
        """Each example's row of each output, in order."""
        found = {}
        for batch in ExampleLoader(examples, self._batch_tokens) if examples else ():
            inputs = {
                name: batch.get(name, np.zeros_like(batch["mask"])) for name in BACKBONE_INPUTS
            }
            outputs = {name: output.numpy() for name, output in self._read(inputs).items()}
            for row, index in enumerate(batch["index"]):
                found[index] = {name: output[row] for name, output in outputs.items()}
        return [found[index] for index in range(len(examples))]
