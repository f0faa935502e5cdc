"""From a run's settings to the arguments of its `Trainer`."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kerasmt.config.run import TrainConfig
from kerasmt.data.files import snapshot
from kerasmt.distributed.coordinator import find_coordinator
from kerasmt.distributed.hardware import check_memory
from kerasmt.errors import check_keras_backend, require_extra
from kerasmt.runs.directory import RunDirectory
from kerasmt.runs.folder import TOKENIZER, RunFolder
from kerasmt.runs.record import RunRecord
from kerasmt.tasks.inputs import input_fingerprints
from kerasmt.tasks.warm_start import fetch_start, is_gone, start_fingerprint
from kerasmt.training.callbacks import RunDescription
from kerasmt.training.context import RunContext

logger = logging.getLogger("kerasmt")


class _Origin(NamedTuple):
    """What a run is made from. Of several hosts, only the chief knows more than its settings."""

    record: RunRecord
    stored: RunRecord | None = None
    saved: Path | None = None
    """The tokenizer of a run that resumes."""
    start: Path | None = None
    """The folder of the model that a new run starts from."""


@contextlib.contextmanager
def build_run(config: TrainConfig, started: float) -> Iterator[dict[str, Any]]:
    """`Trainer`'s arguments for resolved settings. The run's folder is locked within the block.

    Time limits count from `started`, by `time.monotonic`.
    """
    coordinator, directory = find_coordinator(config), RunDirectory.of(config)
    with contextlib.ExitStack() as stack:
        # What is hashed is what is read, and a resumed run gets its own version of a download.
        stack.enter_context(snapshot(coordinator.from_chief(lambda: _own_data(directory))))
        config = coordinator.agree(input_fingerprints)
        coordinator.on_chief(stack.enter_context, directory.held())
        origin = coordinator.on_chief(_check, config, directory.folder)
        record, stored, saved, start = origin or _Origin(RunRecord(config, {}))

        from kerasmt.tasks.table import TASK_CLASSES  # This is where TensorFlow loads.
        from kerasmt.tasks.time_budget import plan_steps

        strategy, dtype = coordinator.devices
        task = coordinator.prepare(partial(TASK_CLASSES[config.task], config), saved, start)
        if not stored:
            logger.info("%s", task.summary)
        with coordinator.scope():
            model, objective, optimizer = task.build_parts(dtype)
        coordinator.on_chief(lambda: start and task.take_weights(model, start))
        step = None
        if config.time_budget and not (config.max_steps or config.max_epochs):
            limits, step = plan_steps(task, (model, objective, optimizer), strategy, started)
            task.config = config = config.model_copy(update=limits)
            with coordinator.scope():
                optimizer = task.build_optimizer(model)
            step.start_with(optimizer)

        record = dataclasses.replace(record, config=config, schedule_steps=task.schedule_steps())
        texts, embeddings = {"corpus": task.report()}, task.embeddings(model)
        description = RunDescription(record.settings(), texts, embeddings)
        new_rate = partial(task.log_new_rate, stored, record) if stored else None
        context = RunContext(
            directory, record, description, task.save_model, started, new_rate, step
        )
        yield {
            "model": model,
            "optimizer": optimizer,
            "criterion": objective,
            "train_loader": task.train_loader,
            "val_loader": task.valid_loader,
            "log_dir": directory.logs,
            "config": config,
            "strategy": strategy,
            "context": context,
        }


def _own_data(directory: RunDirectory) -> list[str]:
    stored = directory.stored_record()
    return list(stored.fingerprints.values()) if stored else []


def _check(config: TrainConfig, folder: RunFolder) -> _Origin:
    """Refuse what cannot run here, and settings or data other than those of the folder's run."""
    check_keras_backend()
    check_memory(config)
    for tracker in config.report.trackers:
        require_extra(tracker, tracker, f"--report.trackers {tracker}")
    if not folder.steps():
        hashes, start = input_fingerprints(config), fetch_start(config)
        return _Origin(RunRecord(config, hashes, start_fingerprint(start)), start=start)
    stored = RunRecord.read(folder)
    folder.check_tokenizer()
    # The starting model may have been trained further, or be missing from a new machine.
    before, now = stored.config.init_from, config.init_from
    is_same = before == now or (before and is_gone(now))
    start_hash = stored.start_fingerprint if is_same else start_fingerprint(fetch_start(config))
    record = RunRecord(config, stored.fingerprints, start_hash)
    record.check(folder)  # Settings go first, because hashing a large corpus takes a while.
    record = dataclasses.replace(record, fingerprints=input_fingerprints(config))
    return _Origin(record, record.check(folder), saved=folder.path / TOKENIZER)
