"""Run a Transformer's decoder one token at a time, for several hypotheses of each sentence.

All hypotheses of a sentence share one row of the key/value cache. Each step appends one slot for
each hypothesis, and a mask says which slots are a hypothesis's own ancestors. So choosing the
survivors reorders only that mask, never the cache, and the encoder's memory is not repeated.
"""

from typing import NamedTuple

import tensorflow as tf

from kerasmt.data.tokenization.tokens import PAD
from kerasmt.models.stack import Cache
from kerasmt.models.transformer import Transformer


class DecoderState(NamedTuple):
    """What the decoder remembers. Every tensor has one row for each sentence."""

    memory: Cache
    source_visible: tf.Tensor
    """[sentences, 1, source length]"""
    cache: Cache
    ancestors: tf.Tensor
    """[sentences, hypotheses, slots]"""

    def follow(self, parents: tf.Tensor) -> "DecoderState":
        """The state of new hypotheses, each continuing one of `parents` [sentences, hypotheses]."""
        return self._replace(ancestors=tf.gather(self.ancestors, parents, batch_dims=1))


def start(model: Transformer, source: tf.Tensor) -> DecoderState:
    """The state of one empty hypothesis for each row of `source` [sentences, source length]."""
    real, sentences = tf.not_equal(source, PAD), tf.shape(source)[0]
    return DecoderState(
        memory=model.decoder.read(model.encode(source, tf.cast(real, tf.int32), training=False)),
        source_visible=real[:, None, :],
        cache=model.decoder.empty_cache(sentences),
        ancestors=tf.zeros([sentences, 1, 0], tf.bool),
    )


def advance(
    model: Transformer, state: DecoderState, tokens: tf.Tensor, position: tf.Tensor
) -> tuple[tf.Tensor, DecoderState]:
    """Feed `tokens` [sentences, hypotheses], and get logits [sentences, hypotheses, vocabulary]."""
    shape = tf.shape(tokens)
    own_slot = tf.eye(shape[1], batch_shape=shape[:1], dtype=tf.bool)
    ancestors = tf.concat([state.ancestors, own_slot], axis=2)
    output = model.decoder(
        model.target_embedding(tokens),
        tf.reshape(position, [1, 1]),
        ancestors,
        cache=state.cache,
        memory=state.memory,
        memory_visible=state.source_visible,
        training=False,
    )
    logits = model.output_embedding.logits(output.states)
    return logits, state._replace(cache=output.cache, ancestors=ancestors)
