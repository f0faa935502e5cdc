"""What reads the text beneath a classifier's or a quality estimator's head.

A body takes int32 `tokens`, `mask` and, for two texts, `types`, each [rows, length]. It gives
states [rows, length, width], which padding does not change. The weights that come from a starting
model have `body` in their paths, so that they can be frozen together.
"""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from kerasmt.config.model import ModelConfig
from kerasmt.models.embedding import TokenEmbedding
from kerasmt.models.positions import causal_mask, segment_mask
from kerasmt.models.stack import Stack
from kerasmt.models.sublayers import Part
from kerasmt.models.transformer import Transformer

Inputs = Mapping[str, tf.Tensor]
# Log-probabilities and entropies reach about 10, and the states that they join are about 1.
_NATS_FOR_ONE = 5.0


class StackBackbone(Part):
    """A translation model's encoder, or with `causal` a language model's layers."""

    def __init__(self, config: ModelConfig, size: int, causal: bool, **kwargs: Any) -> None:
        super().__init__(config, name="body", **kwargs)
        self.width, self._size, self._causal = config.width, size, causal

    def build(self, input_shape: Any = None) -> None:
        depth = self.config.decoder_layers if self._causal else self.config.encoder_layers
        self.embedding = self.make_part(TokenEmbedding, "embedding", vocabulary_size=self._size)
        self.stack = self.make_part(Stack, "encoder", depth=depth)

    @property
    def token_matrix(self) -> keras.Variable:
        return self.embedding.matrix

    def call(self, inputs: Inputs, training: bool | None = None) -> tf.Tensor:
        mask = inputs["mask"]
        visible = causal_mask(mask) if self._causal else segment_mask(mask, mask)
        embedded = self.embedding(inputs["tokens"])
        return self.stack(embedded, _positions(mask), visible, training=training).states


class TranslatorBackbone(Part):
    """A whole translation model, which is made to follow the translation.

    Its encoder never sees the translation, and its decoder sees no later words. So one new layer
    reads both sides' states together, with how likely the decoder found each token.
    """

    def __init__(self, config: ModelConfig, sizes: tuple[int, int], **kwargs: Any) -> None:
        super().__init__(config, name="reader", **kwargs)
        self.width, self._sizes = config.width, sizes

    def build(self, input_shape: Any = None) -> None:
        self.translator = Transformer(
            *self._sizes, self.config, name="body", dtype=self.dtype_policy
        )
        self.features = self.make_dense("features", 3, self.width)
        self.joint = self.make_part(Stack, "joint", depth=1)

    @property
    def token_matrix(self) -> keras.Variable:
        return self.translator.source_matrix

    def call(self, inputs: Inputs, training: bool | None = None) -> tf.Tensor:
        mask, in_target = inputs["mask"], inputs["mask"] * inputs["types"]
        in_source, target = mask - in_target, inputs["tokens"] * in_target
        encoded = self.translator.encode(inputs["tokens"] * in_source, in_source, training)
        decoded = self.translator.decode(target, in_target, encoded, in_source, training).states
        doubts = self.features(self._doubts(decoded, target, in_target))
        states = tf.where(in_target[..., None] > 0, decoded + doubts, encoded)
        return self.joint(
            states, _positions(mask), segment_mask(mask, mask), training=training
        ).states

    def _doubts(self, decoded: tf.Tensor, target: tf.Tensor, in_target: tf.Tensor) -> tf.Tensor:
        """Each token's log-probability, the best token's, and the entropy: [rows, length, 3]."""
        logits = self.translator.output_embedding.logits(tf.stop_gradient(decoded[:, :-1]))
        scores = tf.stop_gradient(tf.nn.log_softmax(logits))
        own = tf.gather(scores, target[:, 1:], batch_dims=2)
        entropy = -tf.reduce_sum(tf.exp(scores) * scores, axis=-1)
        doubts = tf.stack([own, tf.reduce_max(scores, axis=-1), entropy], axis=-1) / _NATS_FOR_ONE
        predicted = tf.cast(in_target[:, :-1, None], tf.float32)
        return tf.pad(doubts * predicted, [[0, 0], [1, 0], [0, 0]])


def _positions(mask: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.shape(mask)[1])[None]
