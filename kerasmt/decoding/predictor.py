"""A classifier's or quality estimator's outputs for separate examples."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasmt.data.batching.examples import Example, ExampleLoader
from kerasmt.models.heads import BACKBONE_INPUTS, TextModel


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
