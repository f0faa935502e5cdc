"""Learning-rate schedules.

Keras asks a schedule for the rate after `step` updates. Every schedule here begins with a linear
warm-up, in which update n (from 1) gets n / `warmup_steps` of the peak, so none is wasted at 0.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kerasmt.config.training import ScheduleConfig
from kerasmt.training.state import stalls

_serializable = keras.saving.register_keras_serializable(package="kerasmt")
_LONGEST_WARMUP_SHARE = 0.2


class _WarmedUp(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak_rate: float, warmup_steps: int) -> None:
        self.peak_rate = peak_rate
        self.warmup_steps = warmup_steps

    def __call__(self, step: Any) -> tf.Tensor:
        done = tf.cast(step, tf.float32)
        warmth = tf.minimum(1.0, (done + 1) / max(1, self.warmup_steps))
        return self.peak_rate * warmth * self._share(done)

    def _share(self, done: tf.Tensor) -> tf.Tensor:
        """The share of the peak rate, warm-up aside, after `done` updates."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"peak_rate": self.peak_rate, "warmup_steps": self.warmup_steps}


@_serializable
class InverseSquareRoot(_WarmedUp):
    """The Noam schedule. Its original form has `peak_rate = (width * warmup_steps) ** -0.5`."""

    def _share(self, done: tf.Tensor) -> tf.Tensor:
        return tf.minimum(1.0, tf.sqrt(max(1, self.warmup_steps) / (done + 1)))


class _Decaying(_WarmedUp):
    tail = "linear"
    decay_share = 1.0

    def __init__(
        self, peak_rate: float, warmup_steps: int, total_steps: int, floor: float = 0.0
    ) -> None:
        super().__init__(peak_rate, warmup_steps)
        self.total_steps = total_steps
        self.floor = floor

    def _share(self, done: tf.Tensor) -> tf.Tensor:
        start = max(self.warmup_steps, self.total_steps * (1 - self.decay_share))
        progress = tf.clip_by_value((done - start) / max(1, self.total_steps - start), 0.0, 1.0)
        left = 1 - progress if self.tail == "linear" else (1 + tf.cos(math.pi * progress)) / 2
        return self.floor + (1 - self.floor) * left

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"total_steps": self.total_steps, "floor": self.floor}


@_serializable
class WarmupLinear(_Decaying):
    """A straight line from the peak to `floor` times the peak at `total_steps`."""


@_serializable
class WarmupCosine(_Decaying):
    """Half a cosine from the peak to `floor` times the peak at `total_steps`."""

    tail = "cosine"


@_serializable
class WarmupStableDecay(_Decaying):
    """Flat at the peak, then a "linear" or "cosine" tail over the last `decay_share` of steps."""

    def __init__(
        self,
        peak_rate: float,
        warmup_steps: int,
        total_steps: int,
        floor: float = 0.0,
        decay_share: float = 0.7,
        tail: str = "linear",
    ) -> None:
        if tail not in ("linear", "cosine"):
            raise ValueError(f"tail must be 'linear' or 'cosine', not {tail!r}")
        super().__init__(peak_rate, warmup_steps, total_steps, floor)
        self.decay_share = decay_share
        self.tail = tail

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"decay_share": self.decay_share, "tail": self.tail}


@_serializable
class ReduceOnPlateau(_WarmedUp):
    """Multiplies the rate by `factor` after each `patience` validations in a row without a gain.

    The `Trainer` shows it the validations, by its own `best_metric` and `min_gain`.
    """

    def __init__(
        self,
        peak_rate: float,
        warmup_steps: int = 0,
        factor: float = 0.5,
        patience: int = 2,
        floor: float = 0.0,
    ) -> None:
        super().__init__(peak_rate, warmup_steps)
        self.factor = factor
        self.patience = patience
        self.floor = floor
        self._reduction = tf.Variable(1.0, trainable=False)

    def observe(self, scores: Sequence[float], min_gain: float = 0.0) -> None:
        """Set the rate from all validation scores so far, higher being better."""
        plateaus = sum(count % self.patience == 0 for count in stalls(scores, min_gain) if count)
        self._reduction.assign(max(self.floor, self.factor**plateaus))

    def _share(self, done: tf.Tensor) -> tf.Tensor:
        return tf.convert_to_tensor(self._reduction)

    def get_config(self) -> dict[str, Any]:
        own = {"factor": self.factor, "patience": self.patience, "floor": self.floor}
        return super().get_config() | own


def build_schedule(config: ScheduleConfig, peak_rate: float, steps: int) -> _WarmedUp:
    """The schedule of a run that is `steps` long."""
    warmup = min(config.warmup_steps, int(steps * _LONGEST_WARMUP_SHARE))
    match config.kind:
        case "inverse_sqrt":
            return InverseSquareRoot(peak_rate, warmup)
        case "linear":
            return WarmupLinear(peak_rate, warmup, steps, config.floor)
        case "cosine":
            return WarmupCosine(peak_rate, warmup, steps, config.floor)
        case "plateau":
            factor, patience = config.plateau_factor, config.plateau_patience
            return ReduceOnPlateau(peak_rate, warmup, factor, patience, config.floor)
        case "wsd":
            share, tail = config.decay_share, config.tail
            return WarmupStableDecay(peak_rate, warmup, steps, config.floor, share, tail)
