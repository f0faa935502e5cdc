"""The training loop, for one invocation of a run."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from kerasmt.config.training import TrainerConfig
from kerasmt.distributed.replicas import Replicas
from kerasmt.errors import Interrupted, TrainingError
from kerasmt.training import callbacks as events
from kerasmt.training import tally
from kerasmt.training.batch_stream import BatchStream, Update
from kerasmt.training.checkpoints import Checkpoints
from kerasmt.training.journal import Journal, diverged
from kerasmt.training.objectives import Assessment, Objective, add_sums
from kerasmt.training.schedules import ReduceOnPlateau
from kerasmt.training.state import TrainerState
from kerasmt.training.step import Step
from kerasmt.training.stopping import Pause, StopRequests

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
    train_stream: BatchStream
    valid_stream: BatchStream | None
    checkpoints: Checkpoints | None
    callbacks: Sequence[events.Callback]
    started: float
    """When this invocation began, by `time.monotonic`."""

    def __post_init__(self) -> None:
        self._scaling = tally.needs_scaling(self.step.model)
        self._stop = StopRequests(self.replicas, self.config.time_limit, self.started)
        outlets = (self.checkpoints, self.callbacks) if self.replicas.is_chief else (None, ())
        self.journal = Journal(self.state, self.step, self._stop, *outlets, self.started)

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
        return self.journal.result(reason)

    def _train(self) -> None:
        state = self.state
        stream = self.train_stream.stream(state.epoch, state.position, self.config.max_epochs)
        with contextlib.closing(stream) as updates, self._explaining_failures():
            while not self.finished():
                self._stop.check()
                if self._validation_due():
                    self._validate()
                else:
                    self._update(updates)
                self._stop.progress_made = state.step > 0  # Step 0 is not saved.
            self._report()
            self._stop.wait_for_chief()

    def finished(self) -> events.StopReason | None:
        """Why the run is done, if it is. A run is not done until it has been validated."""
        return None if self._validation_due() else self._reason_to_finish()

    def _reason_to_finish(self) -> events.StopReason | None:
        if self.state.patience_spent(self.config):
            return "early_stopping"
        return "limit" if self.state.limit_reached(self.config) else None

    def _validation_due(self) -> bool:
        state, config = self.state, self.config
        at_start = config.validate_first and state.step == 0
        wanted = at_start or state.validation_due or state.limit_reached(config)
        return wanted and self.valid_stream is not None and not state.validated

    def _start(self, description: events.RunDescription) -> None:
        state, total = self.state, planned_steps(self.config, self.train_stream)
        self._show_plateau_the_scores()
        due, model = not state.validated, self.step.model
        facts = state.step, total, state.run_id, due, model, description, bool(state.interval)
        self.journal.emit("on_start", events.StartEvent(*facts))

    def _update(self, updates: Iterator[Update]) -> None:
        state = self.state
        began = time.monotonic()
        update = next(updates)
        self.replicas.check_same_batches((update.batches, update.ends_epoch))
        fetched = time.monotonic()
        scale = state.loss_scale if self._scaling else 1.0
        outcome = self.step.train(update.batches, state.step, scale)
        state.epoch += update.ends_epoch
        state.position = [] if update.ends_epoch else list(update.next_position)
        if made := math.isfinite(outcome.gradient_norm):
            seconds = fetched - began, time.monotonic() - fetched
            tally.count_update(state, outcome, self._scaling, *seconds)
        else:
            self._skip()
        state.validation_due = self._is_time(self.config.valid_every, made) or (
            update.ends_epoch and not self.config.valid_every
        )
        if made:
            loss = self.objective.summarize(outcome.counts | outcome.sums)["loss"]
            tokens = float(outcome.counts.get("target_tokens", 0))
            self.journal.emit("on_step", events.StepEvent(state.step, self._epoch, loss, tokens))
        self._report_and_save_if_due(made, update.ends_epoch)

    def _skip(self) -> None:
        state, config = self.state, self.config
        tally.count_skip(state, self._scaling)
        nothing_learned = state.limit_reached(config) and not state.step
        if state.skipped_in_a_row >= config.max_skipped_steps or nothing_learned:
            self.step.intact = False
            skips = f"{state.skipped_in_a_row} gradients in a row were not finite"
            raise diverged(f"after step {state.step}, {skips}")

    def _is_time(self, interval: int | None, made: bool) -> bool:
        return made and interval is not None and self.state.step % interval == 0

    def _report_and_save_if_due(self, made: bool, ends_epoch: bool) -> None:
        config = self.config
        if self._is_time(config.log_every, made) or self.state.limit_reached(config):
            self._report()
        overdue = made and time.monotonic() - self.journal.last_save >= 60 * config.save_minutes
        at_epoch_end = ends_epoch and config.save_each_epoch
        if self._is_time(config.save_every, made) or overdue or at_epoch_end:
            self.journal.save_or_warn()

    def _report(self) -> None:
        if self.state.interval:
            self.journal.read_clock()
            figures = tally.close_interval(self.state, self.objective, self._scaling)
            gradients = self.step.last_gradients
            self.journal.emit(
                "on_log", events.LogEvent(self.state.step, self._epoch, figures, gradients)
            )

    def _validate(self) -> None:
        state, always_saves = self.state, self.config.save_at_validation == "always"
        if always_saves:
            self.journal.save_or_warn()
        began = time.monotonic()
        with self.step.average.in_place_of_weights():
            sums = self._validation_sums()
            found = self._assess(sums)
            figures = self.objective.summarize(sums) | dict(found.metrics)
            state.add_validation(figures, self.config)
            tally.add_to_totals(state, validation_seconds=time.monotonic() - began)
            best = state.ranking[:1] == [state.step]
            facts = state.step, self._epoch, figures, best, found.samples, found.texts
            self.journal.emit("on_validation", events.ValidationEvent(*facts))
        self._show_plateau_the_scores()
        if always_saves or best:
            self.journal.save_or_warn()

    def _validation_sums(self) -> dict[str, Any]:
        assert self.valid_stream is not None
        sums: dict[str, Any] = {}
        for update in self.valid_stream.epoch(0):
            self._stop.check()
            self.replicas.check_same_batches((update.batches, update.ends_epoch))
            sums = add_sums(sums, self.step.measure(update.batches))
        return sums

    def _assess(self, sums: dict[str, Any]) -> Assessment:
        """The chief assesses alone. The others vote on pausing whenever it checks."""
        found = Assessment()
        if self.replicas.is_chief:
            with self._stop.holding_failures():
                found = self.objective.assess(self.step.model, sums, self._stop.check)
        self._stop.wait_for_chief()
        return replace(found, metrics=self.replicas.from_chief(lambda: dict(found.metrics)))

    def _show_plateau_the_scores(self) -> None:
        # Keras has no accessor for an optimizer's schedule.
        for attribute in vars(self.step.optimizer).values():
            if isinstance(attribute, ReduceOnPlateau):
                attribute.observe(self.state.scores(self.config), self.config.min_gain)

    def _leave_together(self, reason: events.StopReason) -> None:
        """The others wait for the chief's save: a scheduler may end a job when one task ends."""
        if reason == "error" and not self._stop.failure_shared:
            self.journal.close(reason)
        else:
            self.replicas.from_chief(lambda: self.journal.close(reason))

    @property
    def _epoch(self) -> int:
        """The epoch of the last update, from 1."""
        return self.state.epoch + bool(self.state.position)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            with self.replicas.watching_peers():
                yield
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            raise TrainingError(_OUT_OF_MEMORY) from error


def planned_steps(config: TrainerConfig, feed: BatchStream) -> int | None:
    """The step limit, or an estimate from the epoch limit, whichever is lower."""
    per_epoch = feed.updates_in_an_epoch()
    by_epochs = config.max_epochs and per_epoch and config.max_epochs * per_epoch
    return min(filter(None, (config.max_steps, by_epochs)), default=None)
