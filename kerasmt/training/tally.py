"""Bookkeeping after an update: the clock, the loss scale, and the sums behind each report."""

from typing import Any

import keras
import numpy as np

from kerasmt.training.objectives import Objective, add_sums
from kerasmt.training.state import TrainerState
from kerasmt.training.step import Outcome

_STEPS_BEFORE_DOUBLING = 2000
_LOWEST_SCALE, _HIGHEST_SCALE = 1.0, 2.0**24


def needs_scaling(layer: keras.Layer) -> bool:
    """A model that is put together from float16 layers may itself claim to be float32."""
    return layer.compute_dtype == "float16" or any(map(needs_scaling, getattr(layer, "layers", ())))


def count_skip(state: TrainerState, scaling: bool) -> None:
    """An overflow is no sign of divergence while the loss scale can still fall."""
    state.skipped_steps += 1
    if scaling and state.loss_scale > _LOWEST_SCALE:
        state.loss_scale /= 2
        state.steps_at_this_scale = 0
    else:
        state.skipped_in_a_row += 1


def count_update(
    state: TrainerState, outcome: Outcome, scaling: bool, data_seconds: float, step_seconds: float
) -> None:
    state.step += 1
    state.skipped_in_a_row = 0
    state.steps_at_this_scale += scaling
    if state.steps_at_this_scale >= _STEPS_BEFORE_DOUBLING:
        state.loss_scale = min(2 * state.loss_scale, _HIGHEST_SCALE)
        state.steps_at_this_scale = 0
    own = {
        "steps": 1,
        "gradient_norm": outcome.gradient_norm,
        "learning_rate": outcome.learning_rate,
    }
    if not outcome.compiled:  # A compilation would swamp the speed that is worth watching.
        own |= {
            "timed_steps": 1,
            "timed_tokens": outcome.counts.get("target_tokens", 0),
            "data_seconds": data_seconds,
            "step_seconds": step_seconds,
        }
    state.interval = _plain(add_sums(state.interval, outcome.counts, outcome.sums, own))
    add_to_totals(state, **outcome.counts)


def add_to_totals(state: TrainerState, **amounts: Any) -> None:
    for name, amount in amounts.items():
        state.totals[name] = state.totals.get(name, 0.0) + float(amount)


def close_interval(state: TrainerState, objective: Objective, scaling: bool) -> dict[str, float]:
    """The figures of a report. The next interval starts empty."""
    sums = add_sums(state.interval)
    figures: dict[str, Any] = objective.summarize(sums)
    figures |= {name: sums[name] / sums["steps"] for name in ("learning_rate", "gradient_norm")}
    figures |= {name: total for name, total in state.totals.items() if name.endswith("_tokens")}
    figures |= {"skipped_steps": state.skipped_steps, "elapsed_seconds": state.elapsed_seconds}
    if "timed_steps" in sums:
        seconds = {name: sums[name] for name in ("data_seconds", "step_seconds")}
        figures |= {name: total / sums["timed_steps"] for name, total in seconds.items()}
        if sums["timed_tokens"]:
            figures["tokens_per_second"] = sums["timed_tokens"] / sum(seconds.values())
    if "target_slots" in sums:
        figures["padding_share"] = 1 - sums["target_tokens"] / sums["target_slots"]
    if scaling:
        figures["loss_scale"] = state.loss_scale
    state.interval, state.train_loss = {}, figures["loss"]
    return {name: float(value) for name, value in figures.items()}


def _plain(sums: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in sums.items()}
