"""The trainer's one seam, and the objective of models that predict tokens."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmt.training.callbacks import Sample
from kerasmt.training.consistency import Consistency, disagreement
from kerasmt.training.losses import LabelSmoothedCrossEntropy
from kerasmt.training.sampled_softmax import DRAWS, CandidateSampler

Batch = Any
"""A nested structure of NumPy arrays, each with a row for each example or packed row."""
Tensors = Mapping[str, tf.Tensor]


@dataclass(frozen=True)
class Assessment:
    """What a validation finds beyond the loss, by using the model."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    samples: Sequence[Sample] = ()
    texts: Mapping[str, str] = field(default_factory=dict)


class Objective(abc.ABC):
    """What to minimise and to measure. All that the trainer knows of a task comes through here."""

    suits_xla = True
    """If not, only the optimizer's update is compiled, and batches may have any shapes."""

    def prepare(self, item: Any) -> Batch:
        """A loader's item as a batch."""
        return tf.nest.map_structure(np.asarray, item)

    def build(self, model: keras.Model, example: Callable[[], Batch]) -> None:
        """Create any variables that are made on seeing a batch."""
        if not model.built:
            model(example()[0], training=False)

    @abc.abstractmethod
    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        """What the loss terms divide by, and what else to tally, such as `target_tokens`."""

    def scheduled(self, step: int) -> dict[str, float]:
        """What update `step + 1` finds among its counts. New names have the step compiled anew."""
        return {}

    @abc.abstractmethod
    def loss(
        self, model: keras.Model, batch: Batch, counts: Tensors, training: bool
    ) -> tuple[tf.Tensor, Tensors]:
        """A slice's share of its update's loss, given the whole update's counts; and metric sums.

        The shares of an update's slices add up to its loss, so their gradients add up too.
        """

    @abc.abstractmethod
    def summarize(self, sums: Mapping[str, Any]) -> dict[str, float]:
        """Figures, `loss` among them, from the counts and metric sums of any number of updates."""

    def assess(
        self, model: keras.Model, sums: Mapping[str, Any], check: Callable[[], None]
    ) -> Assessment:
        """The rest of a validation, after its sums. Call `check` often: it raises to stop a run."""
        return Assessment()

    def tokens_in_a_row(self, batch: Batch) -> int:
        """What a row counts for against `micro_batch_tokens`."""
        return 1

    def split(self, batch: Batch, parts: int) -> list[Batch]:
        """At most `parts` slices of one shape, filled with all-zero rows that count for nothing."""
        size = math.ceil(row_count(batch) / parts)

        def cut(array: np.ndarray, start: int) -> np.ndarray:
            rows = array[start : start + size]
            return np.concatenate([rows, np.zeros((size - len(rows), *rows.shape[1:]), rows.dtype)])

        return [
            tf.nest.map_structure(lambda array, start=start: cut(array, start), batch)
            for start in range(0, row_count(batch), size)
        ]


def row_count(batch: Batch) -> int:
    return tf.nest.flatten(batch)[0].shape[0]


def add_sums(*parts: Mapping[str, Any]) -> dict[str, Any]:
    """Add sums key by key, in float64."""
    total: dict[str, Any] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0.0) + np.asarray(value, np.float64)
    return total


class TokenObjective(Objective):
    """The fused loss, for a model with `hidden_states` and an `output_matrix`.

    A batch is `(inputs, labels, weights)`, with labels and weights [rows, width]. With a
    `sampler`, training scores a sample of the vocabulary. Validation always scores all of it.
    """

    def __init__(
        self,
        criterion: LabelSmoothedCrossEntropy,
        sampler: CandidateSampler | None = None,
        consistency: Consistency = Consistency(),
    ) -> None:
        self._criterion, self._sampler, self._consistency = criterion, sampler, consistency

    def prepare(self, item: Any) -> Batch:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(item)
        labels = np.asarray(labels, np.int32)
        weights = np.asarray(labels != 0 if weights is None else weights, np.float32)
        return super().prepare((inputs, labels, weights))

    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        _, labels, weights = batch
        counts = {"target_tokens": float(weights.sum()), "target_slots": weights.size}
        # The labels pick the sample, so that it is the same however the update is sliced.
        return counts | ({"draw": int(labels.sum()) % DRAWS} if self._sampler else {})

    def scheduled(self, step: int) -> dict[str, float]:
        weight, after = self._consistency
        return {"consistency": weight} if weight and step >= after else {}

    def loss(
        self, model: keras.Model, batch: Batch, counts: Tensors, training: bool
    ) -> tuple[tf.Tensor, Tensors]:
        inputs, labels, weights = _twice(batch) if "consistency" in counts else batch
        hidden = tf.cast(model.hidden_states(inputs, training=training), model.compute_dtype)
        hidden = tf.reshape(hidden, [-1, hidden.shape[-1]])
        labels, weights = tf.reshape(labels, [-1]), tf.reshape(weights, [-1])
        matrix = tf.convert_to_tensor(model.output_matrix)
        sample = self._sampler.draw(counts["draw"]) if training and self._sampler else None
        tokens = self._criterion.fused(hidden, matrix, labels, sample)
        loss, unsmoothed, correct = (tf.reduce_sum(values * weights) for values in tokens)
        if "consistency" in counts:
            apart = disagreement(hidden, matrix, labels, sample) * tf.split(weights, 2)[0]
            loss += counts["consistency"] * tf.reduce_sum(apart)
        loss += sum(model.losses) * tf.reduce_sum(weights)
        reported = loss if training else unsmoothed
        sums = {"loss": reported, "unsmoothed": unsmoothed, "correct": correct}
        return tf.math.divide_no_nan(loss, counts["target_tokens"]), sums

    def summarize(self, sums: Mapping[str, Any]) -> dict[str, float]:
        tokens = float(sums["target_tokens"]) or math.nan
        with np.errstate(over="ignore"):
            perplexity = float(np.exp(sums["unsmoothed"] / tokens))
        return {
            "loss": float(sums["loss"] / tokens),
            "perplexity": perplexity,
            "accuracy": float(sums["correct"] / tokens),
        }

    def tokens_in_a_row(self, batch: Batch) -> int:
        """Both passes count from the start, so that a run does not outgrow its memory later."""
        return batch[1].shape[1] * (2 if self._consistency.weight else 1)


def _twice(batch: Batch) -> Batch:
    """Every row twice, at half the weight. Dropout treats the copies differently."""
    inputs, labels, weights = tf.nest.map_structure(lambda rows: tf.concat([rows, rows], 0), batch)
    return inputs, labels, weights / 2
