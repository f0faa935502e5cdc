"""A TensorFlow SavedModel with the beam search inside."""

from pathlib import Path

import tensorflow as tf

from kerasmt.config.decoding import LENGTH_MARGIN, DecodingConfig
from kerasmt.data.tokenization.tokens import END, PAD
from kerasmt.decoding.beam import beam_search
from kerasmt.decoding.incremental import step_decoder
from kerasmt.models.transformer import Transformer

_SOURCE = tf.TensorSpec([None, None], tf.int32, name="source")
_FORCED = tf.TensorSpec([None, None], tf.int32, name="forced")
_OPTIONS = (
    tf.TensorSpec([], tf.int32, name="beam"),
    tf.TensorSpec([], tf.float32, name="length_penalty"),
    # As wide as Python's floats, so that both round a length limit alike.
    tf.TensorSpec([], tf.float64, name="max_length_ratio"),
    tf.TensorSpec([], tf.int32, name="no_repeat_ngram"),
)


def save_search(model: Transformer, defaults: DecodingConfig, folder: Path, forces: bool) -> None:
    """Write the signatures `serving_default(source)` and `search(source, options...)`.

    `source` is ids without END, padded with PAD: [sentences, length]. Both return `ids`
    [sentences, beam, length], padded alike, and `scores` [sentences, beam], best first. With
    `forces`, both also take `forced` [sentences, length], the tokens that translations begin with.
    """
    optional = [_FORCED] if forces else []

    @tf.function(input_signature=[_SOURCE, *_OPTIONS, *optional], autograph=False)
    def search(
        source: tf.Tensor,
        beam: tf.Tensor,
        length_penalty: tf.Tensor,
        max_length_ratio: tf.Tensor,
        no_repeat_ngram: tf.Tensor,
        forced: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        lengths = _lengths(source)
        source = tf.pad(source, [[0, 0], [0, 1]], constant_values=PAD)
        source = tf.where(tf.equal(tf.range(tf.shape(source)[1]), lengths[:, None]), END, source)
        limits = tf.cast(max_length_ratio * tf.cast(lengths, tf.float64), tf.int32) + LENGTH_MARGIN
        ids, scores = beam_search(
            step_decoder(model), source, limits, beam, length_penalty, no_repeat_ngram, (), forced
        )
        ids = tf.where(tf.math.is_finite(scores)[:, :, None], ids, PAD)
        return {"ids": ids[:, :, : tf.reduce_max(_lengths(ids))], "scores": scores}

    @tf.function(input_signature=[_SOURCE, *optional], autograph=False)
    def translate(source: tf.Tensor, forced: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        options = (tf.constant(getattr(defaults, spec.name), spec.dtype) for spec in _OPTIONS)
        return search(source, *options, forced)

    # Only the tensors are tracked, not the Keras objects, which loading would have to rebuild.
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    signatures = {"serving_default": translate, "search": search}
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:  # TensorFlow's own file system raises no OSError.
        raise OSError(error.message) from error


def _lengths(ids: tf.Tensor) -> tf.Tensor:
    return tf.math.count_nonzero(tf.not_equal(ids, PAD), axis=-1, dtype=tf.int32)
