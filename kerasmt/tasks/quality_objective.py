"""A quality estimator's loss and figures: a sentence score, and three kinds of tag."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmt.data.datasets.qe import TAG_KINDS, QeSample
from kerasmt.data.datasets.qe_examples import Annotations
from kerasmt.metrics import classification_metrics
from kerasmt.tasks.backbone_task import BackboneObjective
from kerasmt.training.objectives import Batch, Tensors

BINS = 100
"""Thresholds are whole hundredths."""
PREFIXES = {"target": "", "gap": "gap_", "source": "source_"}
"""Of each kind's figures: `mcc` is the target words'."""
_COUNTS = ("scored", *(f"{kind}_tags" for kind in TAG_KINDS))


def bins_of(logits: tf.Tensor) -> tf.Tensor:
    """The probabilities of BAD in whole hundredths, from 0 to 99."""
    return tf.clip_by_value(tf.cast(tf.sigmoid(logits) * BINS, tf.int32), 0, BINS - 1)


class QualityObjective(BackboneObjective):
    """The sum of four means: the score's squared error, and each kind of tag's cross-entropy.

    Validation's sums hold every predicted score and a histogram of the tags' probabilities, so
    one pass gives rank correlations and the best thresholds. Given `thresholds`, it chooses none.
    """

    def __init__(
        self,
        annotations: Annotations,
        measured: Sequence[QeSample],
        bad_weight: float,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        self._annotations, self._bad_weight, self._thresholds = annotations, bad_weight, thresholds
        self._scores = np.array([sample.score or 0.0 for sample in measured])

    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        counts = [batch["scored"].sum(), *batch["known"].sum(axis=(0, 1))]
        return super().count(model, batch) | dict(zip(_COUNTS, map(float, counts), strict=True))

    def loss(
        self, model: keras.Model, batch: Batch, counts: Tensors, training: bool
    ) -> tuple[tf.Tensor, Tensors]:
        outputs = model.read(batch, training)
        scores, logits = outputs["text"][:, 0], outputs["tokens"]
        known, bad = tf.cast(batch["known"], tf.float32), tf.cast(batch["bad"], tf.float32)
        error = tf.reduce_sum(batch["scored"] * tf.square(scores - batch["score"]))
        entropies = tf.nn.weighted_cross_entropy_with_logits(bad, logits, self._bad_weight)
        terms = tf.concat([[error], tf.reduce_sum(known * entropies, axis=(0, 1))], axis=0)
        means = tf.math.divide_no_nan(terms, tf.stack([counts[name] for name in _COUNTS]))
        sums = {"terms": terms}
        if not training:
            own = batch["scored"] * scores
            sums["scores"] = tf.math.unsorted_segment_sum(own, batch["index"], len(self._scores))
            cells = (2 * tf.range(len(TAG_KINDS)) + tf.cast(bad, tf.int32)) * BINS + bins_of(logits)
            sums["histograms"] = tf.math.unsorted_segment_sum(
                known, cells, len(TAG_KINDS) * 2 * BINS
            )
        return tf.reduce_sum(means), sums

    def summarize(self, sums: Mapping[str, Any]) -> dict[str, float]:
        terms = zip(sums["terms"], (sums[name] for name in _COUNTS), strict=True)
        figures = {"loss": float(sum(term / count for term, count in terms if count))}
        if "histograms" not in sums:
            return figures
        if sums["scored"]:
            figures |= self._score_figures(self._annotations.scores_of(sums["scores"]))
        histograms = sums["histograms"].reshape(len(TAG_KINDS), 2, BINS)
        for kind, histogram in zip(TAG_KINDS, histograms, strict=True):
            if histogram.any():
                figures |= self._tag_figures(kind, histogram)
        correlations = [x for name, x in figures.items() if name.endswith(("pearson", "mcc"))]
        # Constant scores have no correlation, which must not leave a run without a best step.
        return figures | {"mean_correlation": float(np.mean(np.nan_to_num(correlations or [0])))}

    def _score_figures(self, predicted: np.ndarray) -> dict[str, float]:
        return {
            "pearson": classification_metrics.pearson(predicted, self._scores),
            "spearman": classification_metrics.spearman(predicted, self._scores),
            "rmse": math.sqrt(np.mean(np.square(predicted - self._scores))),
        }

    def _tag_figures(self, kind: str, histogram: np.ndarray) -> dict[str, float]:
        if self._thresholds is None:
            cut = classification_metrics.best_cut(histogram)
        else:
            cut = round(self._thresholds[kind] * BINS)
        confusion = classification_metrics.confusion_at(histogram, cut)
        figures = {
            "mcc": classification_metrics.matthews(confusion),
            "f1_product": classification_metrics.f1_product(confusion),
            "threshold": cut / BINS,
        }
        return {PREFIXES[kind] + name: value for name, value in figures.items()}
