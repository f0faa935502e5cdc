"""The training loop, for one invocation of a run."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from kerasmt.config.training import TrainerConfig
from kerasmt.errors import Interrupted, TrainingError
from kerasmt.training import callbacks as events
from kerasmt.training import tally
from kerasmt.training.checkpoints import Checkpoints
from kerasmt.training.feed import Feed, Update
from kerasmt.training.objectives import Assessment, Objective, add_sums
from kerasmt.training.replicas import Replicas
from kerasmt.training.schedules import ReduceOnPlateau
from kerasmt.training.state import TrainerState
from kerasmt.training.step import Step
from kerasmt.training.stopping import Pause, StopRequests

logger = logging.getLogger("kerasmt")
_PUBLISHED = ("_tokens", "_seconds", "examples")
_DIVERGED = (
    "Training has diverged: {}. Those weights were not saved. Start a new run (a new --name) with "
    "a lower --optimizer.learning-rate or a longer --schedule.warmup-steps, or look for NaN in the "
    "data. In 16 bits, try resuming with --precision float32."
)
_OUT_OF_MEMORY = (
    "Out of memory. Lower --micro-batch-tokens, which keeps the batch size and works on resume, "
    "or --decoding.batch-size if it happened in validation. Failing that, lower --max-length or "
    "choose a smaller --preset."
)


@dataclass
class Loop:
    """Trains from `state` until a limit, early stopping, a pause or an error."""

    config: TrainerConfig
    state: TrainerState
    step: Step
    objective: Objective
    replicas: Replicas
    train_feed: Feed
    valid_feed: Feed | None
    checkpoints: Checkpoints | None
    callbacks: Sequence[events.Callback]
    started: float
    """When this invocation began, by `time.monotonic`."""
    _stop: StopRequests = field(init=False)

    def __post_init__(self) -> None:
        self._stop = StopRequests(self.config.time_limit, self.started)
        self._clock_read, self._last_save = self.started, time.monotonic()
        self._scaling = tally.needs_scaling(self.step.model)

    def run(self, description: events.RunDescription) -> events.TrainingResult:
        """Every way out passes through the same save."""
        reason: events.StopReason = "error"
        with self._stop.listening():
            try:
                self._start(description)
                self._train()
                reason = self._reason_to_finish() or "limit"
            except Pause as pause:
                reason = "signal" if pause.signal_number else "time_limit"
                if pause.signal_number:
                    raise Interrupted(pause.signal_number) from None
            except KeyboardInterrupt:
                self.step.intact = False  # It was forced, and may have struck anywhere.
                raise
            finally:
                self._leave_together(reason)
        self._stop.pass_on_late_signal()
        return self.result(reason)

    def _train(self) -> None:
        state = self.state
        stream = self.train_feed.stream(state.epoch, state.position, self.config.max_epochs)
        with contextlib.closing(stream) as updates, self._explaining_failures():
            while not self.finished():
                self._pause_if_asked()
                if self._validation_due():
                    self._validate()
                else:
                    self._update(updates)
                self._stop.progress_made = True
            self._report()

    def finished(self) -> events.StopReason | None:
        """Why the run is done, if it is. A run is not done until it has been validated."""
        return None if self._validation_due() else self._reason_to_finish()

    def _reason_to_finish(self) -> events.StopReason | None:
        if self.state.patience_spent(self.config):
            return "early_stopping"
        return "limit" if self.state.limit_reached(self.config) else None

    def _validation_due(self) -> bool:
        wanted = self.state.validation_due or self.state.limit_reached(self.config)
        return wanted and self.valid_feed is not None and not self.state.validated

    def _pause_if_asked(self) -> None:
        self._stop.heed(self.replicas.sum_over_hosts(self._stop.votes()))

    def _start(self, description: events.RunDescription) -> None:
        state, total = self.state, planned_steps(self.config, self.train_feed)
        self._show_plateau_the_scores()
        due, model = not state.validated, self.step.model
        self._emit(
            "on_start", events.StartEvent(state.step, total, state.run_id, due, model, description)
        )

    def _update(self, updates: Iterator[Update]) -> None:
        state, config = self.state, self.config
        began = time.monotonic()
        update = next(updates)
        self.replicas.check_same_batches((update.batches, update.ends_epoch))
        fetched = time.monotonic()
        scale = state.loss_scale if self._scaling else 1.0
        outcome = self.step.train(update.batches, state.step, scale)
        made, epoch = math.isfinite(outcome.gradient_norm), state.epoch + 1
        if made:
            seconds = fetched - began, time.monotonic() - fetched
            tally.count_update(state, outcome, self._scaling, *seconds)
        else:
            tally.count_skip(state, self._scaling)
        state.epoch += update.ends_epoch
        state.position = [] if update.ends_epoch else list(update.next_position)

        def every(steps: int | None) -> bool:
            return made and steps is not None and state.step % steps == 0

        state.validation_due = (
            every(config.valid_every) if config.valid_every else update.ends_epoch
        )
        nothing_learned = state.limit_reached(config) and not state.step
        if state.skipped_in_a_row >= config.max_skipped_steps or nothing_learned:
            self.step.intact = False
            skips = f"{state.skipped_in_a_row} gradients in a row were not finite"
            raise TrainingError(_DIVERGED.format(f"after step {state.step}, {skips}"))
        if made:
            loss = self.objective.summarize(outcome.counts | outcome.sums)["loss"]
            tokens = float(outcome.counts.get("target_tokens", 0))
            self._emit("on_step", events.StepEvent(state.step, epoch, loss, tokens))
        if every(config.log_every) or state.limit_reached(config):
            self._report()
        overdue = time.monotonic() - self._last_save >= 60 * config.save_minutes
        at_epoch_end = update.ends_epoch and config.save_each_epoch
        if every(config.save_every) or (made and overdue) or at_epoch_end:
            self._save_or_warn()

    def _report(self) -> None:
        if self.state.interval:
            self._read_clock()
            figures = tally.close_interval(self.state, self.objective, self._scaling)
            gradients = self.step.last_gradients
            self._emit("on_log", events.LogEvent(self.state.step, self._epoch, figures, gradients))

    def _validate(self) -> None:
        state = self.state
        self._save_or_warn()
        began = time.monotonic()
        with self.step.average.in_place_of_weights():
            figures = self._validation_losses()
            assessment = self._assess()
            figures |= assessment.metrics
            state.add_validation(figures, self.config)
            tally.add_to_totals(state, validation_seconds=time.monotonic() - began)
            best, samples = state.ranking[:1] == [state.step], assessment.samples
            event = events.ValidationEvent(state.step, self._epoch, figures, best, samples)
            self._emit("on_validation", event)
        self._show_plateau_the_scores()
        self._save_or_warn()

    def _validation_losses(self) -> dict[str, float]:
        assert self.valid_feed is not None
        sums: dict[str, Any] = {}
        for update in self.valid_feed.epoch(0):
            self._pause_if_asked()
            self.replicas.check_same_batches((update.batches, update.ends_epoch))
            sums = add_sums(sums, self.step.measure(update.batches))
        return self.objective.summarize(sums)

    def _assess(self) -> Assessment:
        """The chief assesses alone. The others vote on pausing whenever it checks."""

        def chief_is_busy(busy: bool = False) -> bool:
            votes = self.replicas.sum_over_hosts(self._stop.votes() | {"busy": float(busy)})
            if votes["busy"]:
                self._stop.heed(votes)
            return bool(votes["busy"])

        def check() -> None:
            chief_is_busy(True)

        found = Assessment()
        if self.replicas.is_chief:
            found = self.objective.assess(self.step.model, check)
        while chief_is_busy():
            pass
        return Assessment(self.replicas.from_chief(lambda: dict(found.metrics)), found.samples)

    def _show_plateau_the_scores(self) -> None:
        # Keras has no accessor for an optimizer's schedule.
        for attribute in vars(self.step.optimizer).values():
            if isinstance(attribute, ReduceOnPlateau):
                attribute.observe(self.state.scores(self.config), self.config.min_gain)

    def _save(self) -> None:
        """Step 0 is not saved: it costs nothing to make again, and would tie the run's name."""
        if self.checkpoints is None or not self.replicas.is_chief or self.state.step == 0:
            return
        began = self._last_save = time.monotonic()
        if not all(np.isfinite(weight.numpy()).all() for weight in self.step.model.weights):
            self.step.intact = False
            raise TrainingError(_DIVERGED.format(f"step {self.state.step} left non-finite weights"))
        self._read_clock()
        prefix = self.checkpoints.save(self.state)
        tally.add_to_totals(self.state, saving_seconds=time.monotonic() - began)
        self._emit("on_checkpoint", events.CheckpointEvent(self.state.step, prefix))

    def _save_or_warn(self) -> None:
        """Stopping for a full disk would lose more than going on, as space may be freed."""
        try:
            self._save()
        except OSError as error:
            logger.warning("%s Training goes on.", self._failed_save(error))

    def _failed_save(self, error: OSError) -> str:
        return (
            f"Step {self.state.step} could not be saved ({error}). Earlier checkpoints are "
            "intact; free some disk space."
        )

    def _leave_together(self, reason: events.StopReason) -> None:
        """The others wait for the chief's save: a scheduler may end a job when one task ends."""
        if reason == "error":
            self._leave(reason)
        else:
            self.replicas.from_chief(lambda: self._leave(reason))

    def _leave(self, reason: events.StopReason) -> None:
        saved = False
        try:
            if self.step.intact:
                self._save()
                saved = True
        except OSError as error:
            raise TrainingError(self._failed_save(error)) from error
        finally:
            self._read_clock()
            self._emit("on_end", self.result(reason if saved else "error"))

    def result(self, reason: events.StopReason) -> events.TrainingResult:
        state = self.state
        best = [one for one in state.validations if [one["step"]] == state.ranking[:1]]
        return events.TrainingResult(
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

    @property
    def _epoch(self) -> int:
        """The epoch of the last update, from 1."""
        return self.state.epoch + bool(self.state.position)

    def _read_clock(self) -> None:
        now = time.monotonic()
        self.state.elapsed_seconds += now - self._clock_read
        self._clock_read = now

    def _emit(self, method: str, event: Any) -> None:
        began = time.monotonic()
        for callback in self.callbacks if self.replicas.is_chief else ():
            getattr(callback, method)(event)
        tally.add_to_totals(self.state, reporting_seconds=time.monotonic() - began)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            with self.replicas.watching_peers():
                yield
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            raise TrainingError(_OUT_OF_MEMORY) from error


def planned_steps(config: TrainerConfig, feed: Feed) -> int | None:
    """The step limit, or an estimate from the epoch limit, whichever is lower."""
    per_epoch = feed.updates_in_an_epoch()
    by_epochs = config.max_epochs and per_epoch and config.max_epochs * per_epoch
    return min(filter(None, (config.max_steps, by_epochs)), default=None)
