"""Saving and restoring a run. `RunFolder` describes the files."""

import logging
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from kerasmt.config.training import TrainerConfig
from kerasmt.errors import UserError
from kerasmt.models import weights
from kerasmt.runs.folder import CHECKPOINT_NAME, RunFolder, flush_to_disk
from kerasmt.training.state import TrainerState
from kerasmt.training.step import Step

logger = logging.getLogger("kerasmt")


class Checkpoints:
    """The checkpoints of one run.

    Dropout's seeds are not among the variables, because they are a function of the step.
    """

    def __init__(
        self, folder: RunFolder, step: Step, config: TrainerConfig, check_lock: Callable[[], None]
    ) -> None:
        self.folder = folder
        self._check_lock = check_lock
        self._config = config
        model = weights.named(step.model.weights)
        averages = {id(weight): average for weight, average in step.average.pairs}
        self._groups = {
            "weights": {name: weight.value for name, weight in model.items()},
            "average": {
                name: averages[id(weight)]
                for name, weight in model.items()
                if id(weight) in averages
            },
            "optimizer": _optimizer_state(step.optimizer),
        }
        self._checkpoint = tf.train.Checkpoint(**self._groups)

    def save(self, state: TrainerState) -> Path:
        """Write a checkpoint and then rotate. Raises OSError, with the older ones intact.

        The tensors are a function of the step, so a second save of a step writes only its state.
        """
        self._check_lock()
        folder, earlier = self.folder, self.folder.steps()
        try:
            folder.write_state(state.step, state.model_dump())
            if state.step not in earlier:
                self._write_tensors(state.step)
        except OSError:
            folder.discard_all_but(earlier)
            raise
        steps = folder.steps()
        best = [step for step in state.ranking if step in steps][: self._config.keep_best]
        folder.keep_only(sorted({*steps[-self._config.keep_last :], *best}))
        return folder.prefix(state.step)

    def _write_tensors(self, step: int) -> None:
        # TensorFlow stores its count of saves, which would tell a resumed run's files apart.
        self._checkpoint.save_counter.assign(step - 1)
        # The manager rotates only by age, and that would remove the best.
        try:
            tf.train.CheckpointManager(
                self._checkpoint,
                str(self.folder.path),
                max_to_keep=None,
                checkpoint_name=CHECKPOINT_NAME,
            ).save(step)
        except tf.errors.OpError as error:
            raise OSError(error.message.split("}} ")[-1]) from error
        flush_to_disk(self.folder.files(step))  # Older checkpoints are about to go.

    def restore(self, checkpoint: str | int) -> TrainerState:
        """Restore "best", a step, or "latest": the newest checkpoint that is not damaged."""
        if checkpoint == "latest":
            return self._restore_latest()
        step = self.folder.choose(checkpoint)[0]
        try:
            return self._restore(step)
        except (OSError, ValueError) as error:
            prefix = self.folder.prefix(step)
            raise UserError(f"{prefix} is damaged ({error}). Choose another.") from None

    def _restore_latest(self) -> TrainerState:
        steps, findable = self.folder.steps(), weights.tensorflow_can_find(self.folder)
        if findable and (latest := tf.train.latest_checkpoint(str(self.folder.path))):
            steps = [step for step in steps if step <= int(latest.rsplit("-", 1)[1])]
        for step in reversed(steps):
            try:
                return self._restore(step)
            except (OSError, ValueError) as error:
                logger.warning("%s is damaged (%s).", self.folder.prefix(step), error)
        raise UserError(
            f"Every checkpoint in {self.folder.path} is damaged. "
            "Restore the folder from a copy, or start again under a new --name."
        )

    def _restore(self, step: int) -> TrainerState:
        """Read all of a checkpoint before changing any variable."""
        state = TrainerState.model_validate(self.folder.read_state(step))
        tensors = weights.read_tensors(self.folder, step, list(self._groups))
        for group, variables in self._groups.items():
            if found := weights.misfits(variables, tensors[group]):
                raise UserError(
                    f"{self.folder.prefix(step)} comes from another model, optimizer or "
                    f"average_decay. In its {group}:\n{weights.describe(found)}"
                )
        for group, variables in self._groups.items():
            weights.assign(variables, tensors[group])
        return state


def _optimizer_state(optimizer: keras.optimizers.Optimizer) -> dict[str, tf.Variable]:
    named = weights.named(optimizer.variables)
    # Keras puts the optimizer's name in front of some paths, depending on who built it.
    prefix = optimizer.name.rstrip("0123456789").rstrip("_") + "-"
    return {name.removeprefix(prefix): variable.value for name, variable in named.items()}
