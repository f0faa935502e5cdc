"""Dynamic loss scaling, which keeps float16's small gradients from rounding to zero."""

import keras

from kerasmt.training.state import TrainerState

_STEPS_BEFORE_DOUBLING = 2000
_LOWEST_SCALE, _HIGHEST_SCALE = 1.0, 2.0**24


class LossScaler:
    """Keeps its numbers in the trainer's state. For a model without float16 it does nothing."""

    def __init__(self, state: TrainerState, model: keras.Layer) -> None:
        self._state, self.is_on = state, _has_float16(model)

    @property
    def scale(self) -> float:
        return self._state.loss_scale if self.is_on else 1.0

    def count_update(self) -> None:
        state = self._state
        state.steps_at_this_scale += self.is_on
        if state.steps_at_this_scale >= _STEPS_BEFORE_DOUBLING:
            state.loss_scale, state.steps_at_this_scale = min(2 * self.scale, _HIGHEST_SCALE), 0

    def back_off(self) -> bool:
        """Halve the scale after an overflow. False if it cannot fall, so is not the cause."""
        if can_fall := self.scale > _LOWEST_SCALE:
            self._state.loss_scale, self._state.steps_at_this_scale = self.scale / 2, 0
        return can_fall


def _has_float16(layer: keras.Layer) -> bool:
    """A model that is put together from float16 layers may itself claim to be float32."""
    return layer.compute_dtype == "float16" or any(map(_has_float16, getattr(layer, "layers", ())))
