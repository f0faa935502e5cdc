"""What leaves the loop: checkpoints, events and the result. Only the chief saves and tells."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasmt.errors import TrainingError
from kerasmt.training import tally
from kerasmt.training.callbacks import Callback, CheckpointEvent, StopReason, TrainingResult
from kerasmt.training.checkpoints import Checkpoints
from kerasmt.training.state import TrainerState
from kerasmt.training.step import Step
from kerasmt.training.stopping import StopRequests

logger = logging.getLogger("kerasmt")
_PUBLISHED = ("_tokens", "_seconds", "examples")


def diverged(evidence: str) -> TrainingError:
    return TrainingError(
        f"Training has diverged: {evidence}. Those weights were not saved. Start a new run (a new "
        "--name) with a lower --optimizer.learning-rate or a longer --schedule.warmup-steps, or "
        "look for NaN in the data. In 16 bits, try resuming with --precision float32."
    )


@dataclass
class Journal:
    """On the other hosts it has neither checkpoints nor callbacks."""

    state: TrainerState
    step: Step
    stop: StopRequests
    checkpoints: Checkpoints | None
    callbacks: Sequence[Callback]
    clock_read: float
    """The time, by `time.monotonic`, up to which the state has counted."""

    def __post_init__(self) -> None:
        self.last_save = time.monotonic()

    def read_clock(self) -> None:
        now = time.monotonic()
        self.state.elapsed_seconds += now - self.clock_read
        self.clock_read = now

    def emit(self, method: str, event: Any) -> None:
        began = time.monotonic()
        with self.stop.holding_failures():
            for callback in self.callbacks:
                getattr(callback, method)(event)
        tally.add_to_totals(self.state, reporting_seconds=time.monotonic() - began)

    def save_or_warn(self) -> None:
        """Stopping for a full disk would lose more than going on, as space may be freed."""
        with self.stop.holding_failures():
            try:
                self._save()
            except OSError as error:
                logger.warning("%s Training goes on.", self._failed_save(error))

    def close(self, reason: StopReason) -> None:
        """The last save and the last event."""
        saved = False
        try:
            if self.step.intact:
                self._save()
                saved = True
        except OSError as error:
            raise TrainingError(self._failed_save(error)) from error
        finally:
            self.read_clock()
            self.emit("on_end", self.result(reason if saved else "error"))
        self.stop.raise_held_failure()

    def result(self, reason: StopReason) -> TrainingResult:
        state = self.state
        best = [one for one in state.validations if [one["step"]] == state.ranking[:1]]
        return TrainingResult(
            reason=reason,
            step=state.step,
            epochs=state.epoch,
            skipped_steps=state.skipped_steps,
            elapsed_seconds=state.elapsed_seconds,
            totals={name: one for name, one in state.totals.items() if name.endswith(_PUBLISHED)},
            train_loss=state.train_loss,
            validations=list(state.validations),
            best=best[0] if best else None,
        )

    def _save(self) -> None:
        """Step 0 is not saved: it costs nothing to make again, and would tie the run's name."""
        if self.checkpoints is None or self.state.step == 0:
            return
        began = self.last_save = time.monotonic()
        if not all(np.isfinite(weight.numpy()).all() for weight in self.step.model.weights):
            self.step.intact = False
            raise diverged(f"step {self.state.step} left non-finite weights")
        self.read_clock()
        prefix = self.checkpoints.save(self.state)
        tally.add_to_totals(self.state, saving_seconds=time.monotonic() - began)
        self.emit("on_checkpoint", CheckpointEvent(self.state.step, prefix))

    def _failed_save(self, error: OSError) -> str:
        return (
            f"Step {self.state.step} could not be saved ({error}). Earlier checkpoints are "
            "intact; free some disk space."
        )
