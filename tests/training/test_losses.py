import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmt import LabelSmoothedCrossEntropy

RANDOM = np.random.default_rng(0)
HIDDEN = tf.constant(RANDOM.normal(size=(9, 6)), tf.float32)
MATRIX = tf.constant(RANDOM.normal(size=(11, 6)), tf.float32)
LABELS = tf.constant(RANDOM.integers(0, 11, 9), tf.int32)
WEIGHTS = tf.constant(RANDOM.uniform(size=9), tf.float32)
LOGITS = tf.matmul(HIDDEN, MATRIX, transpose_b=True)


def losses_and_gradients(function):
    with tf.GradientTape() as tape:
        tape.watch([HIDDEN, MATRIX])
        losses = function()
        total = tf.reduce_sum(losses * WEIGHTS)
    return [losses, *tape.gradient(total, [HIDDEN, MATRIX])]


@pytest.mark.parametrize("smoothing", [0.0, 0.1, 0.5])
def test_plain_and_fused_forms_equal_keras_on_one_hot_labels(smoothing):
    criterion = LabelSmoothedCrossEntropy(smoothing)

    def logits():
        return tf.matmul(HIDDEN, MATRIX, transpose_b=True)

    expected = losses_and_gradients(
        lambda: keras.losses.categorical_crossentropy(
            tf.one_hot(LABELS, 11), logits(), from_logits=True, label_smoothing=smoothing
        )
    )
    plain = losses_and_gradients(lambda: criterion.call(LABELS, logits()))
    fused = losses_and_gradients(lambda: criterion.fused(HIDDEN, MATRIX, LABELS).loss)
    for wanted, one, other in zip(expected, plain, fused, strict=True):
        np.testing.assert_allclose(one, wanted, atol=1e-5)
        np.testing.assert_allclose(other, wanted, atol=1e-5)


def test_fused_form_also_gives_the_unsmoothed_loss_and_the_hits():
    labels = tf.where(tf.range(9) < 4, tf.argmax(LOGITS, 1, tf.int32), LABELS)
    tokens = LabelSmoothedCrossEntropy(0.3).fused(HIDDEN, MATRIX, labels)
    plain = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, LOGITS)
    np.testing.assert_allclose(tokens.unsmoothed, plain, atol=1e-5)
    np.testing.assert_array_equal(tokens.correct, np.argmax(LOGITS, 1) == labels.numpy())


def test_divergence_form_is_the_kl_divergence_from_the_smoothed_labels():
    smoothed = 0.8 * np.eye(11)[LABELS] + 0.2 / 11
    expected = (smoothed * (np.log(smoothed) - tf.nn.log_softmax(LOGITS).numpy())).sum(axis=1)
    criterion = LabelSmoothedCrossEntropy(0.2, kl_divergence=True)
    np.testing.assert_allclose(criterion.call(LABELS, LOGITS), expected, atol=1e-5)
    np.testing.assert_allclose(criterion.fused(HIDDEN, MATRIX, LABELS).loss, expected, atol=1e-5)


def test_survives_serialisation_and_averages_by_weight():
    criterion = LabelSmoothedCrossEntropy(0.2, kl_divergence=True)
    copy = keras.losses.deserialize(keras.losses.serialize(criterion))
    expected = np.average(criterion.call(LABELS, LOGITS), weights=WEIGHTS)
    assert float(copy(LABELS, LOGITS, WEIGHTS)) == pytest.approx(expected, rel=1e-5)
