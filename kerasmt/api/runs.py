"""From a run's settings to all that the trainer needs."""

import base64
import contextlib
import dataclasses
import functools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from kerasmt.api.home import Home
from kerasmt.config.base import merge, validate
from kerasmt.config.run import TrainConfig
from kerasmt.data.files import fingerprint
from kerasmt.data.tokenization import encoder_files
from kerasmt.distributed.cluster import shared_settings
from kerasmt.distributed.devices import set_up_devices
from kerasmt.distributed.replicas import Replicas
from kerasmt.reporting.setup import build_callbacks
from kerasmt.runs.folder import TOKENIZER, RunFolder, flush_to_disk
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord
from kerasmt.tasks.settings import folder_of
from kerasmt.tasks.table import TASK_CLASSES
from kerasmt.tasks.task import Task
from kerasmt.tasks.warm_start import is_gone, starts_pretrained
from kerasmt.training.batch_stream import BatchStream
from kerasmt.training.callbacks import RunDescription
from kerasmt.training.freezing import freeze
from kerasmt.training.loop import planned_steps
from kerasmt.training.optimizers import build_optimizer
from kerasmt.training.schedules import build_schedule

logger = logging.getLogger("kerasmt")


class Run(Home):
    """A run that its settings define. It writes nothing of its own until training starts."""

    _record: RunRecord

    def __init__(self, config: TrainConfig) -> None:
        self.config, self.log_dir = config, Path(config.log_dir) / str(config.name)
        mirror = config.mirror and f"{config.mirror.rstrip('/')}/{config.name}"
        super().__init__(folder_of(config), self.log_dir, mirror)
        self.task = TASK_CLASSES[config.task](config)
        build_callbacks(config.report, self.log_dir)  # Refuses a missing extra now.
        self.strategy, dtype = set_up_devices(config)
        replicas = Replicas(self.strategy)
        replicas.check_agreement(lambda: {"The precision": dtype.removeprefix("mixed_")})
        self._prepare_on_every_host(replicas)
        steps = config.schedule.steps or planned_steps(
            config, BatchStream(self.task.train_loader, list)
        )
        self._record = dataclasses.replace(self._record, schedule_steps=steps or 1)
        keras.utils.set_random_seed(config.seed)
        with replicas.watching_peers(), replicas.scope():
            self.model, self.objective = self.task.build(dtype)
            freeze(self.model, config.freeze)
            self.optimizer = build_optimizer(
                config.optimizer, _schedule(self._record), self.model.trainable_weights
            )
        # Outside the scope, since the chief alone builds the model that the weights come from.
        replicas.from_chief(self._take_starting_weights)

    def description(self) -> RunDescription:
        texts = {"corpus": self.task.report()}
        return RunDescription(self._record.settings(), texts, self.task.embeddings(self.model))

    def check_settings(self) -> list[str]:
        if not self.folder.steps():
            return []
        return self._record.changes_from(RunRecord.read(self.folder), self.folder)

    def _write_settings(self, step: int) -> None:
        if step:
            self._print_changes()
            self._print_new_rate(RunRecord.read(self.folder), step)
        else:
            self.task.save_tokenizer(self.folder.path / TOKENIZER)
            flush_to_disk((self.folder.path / TOKENIZER).iterdir())
            self.task.save_data_facts(self.folder)
        self._record.write(self.folder)

    def _take_starting_weights(self) -> None:
        if self.config.init_from and not self.folder.steps():
            self.task.take_weights(self.model, self._start)

    def _prepare_on_every_host(self, replicas: Replicas) -> None:
        """The chief alone checks the folder and learns the tokenizer; the others are sent it."""

        def facts() -> dict[str, Any]:
            hashes = self.task.fingerprints().items()
            return shared_settings(self.config) | {f"The hash of {r}": h[:12] for r, h in hashes}

        def as_chief() -> dict[str, Any]:
            with self.held():
                lasting = self._prepare_as_chief()
            return {"lasting": lasting, "files": _packed(self.task) if replicas.has_peers else {}}

        def as_another() -> None:
            if not replicas.is_chief:
                self._keep(sent["lasting"])
                self._record = RunRecord(self.config, {})
                with _unpacked(sent["files"]) as saved:
                    self.task.prepare(saved, None)

        replicas.check_agreement(facts)
        sent = replicas.from_chief(as_chief)
        replicas.from_each_host(as_another)

    def _prepare_as_chief(self) -> dict[str, Any]:
        """Returns the stored settings that hold in place of today's defaults."""
        resumes = bool(self.folder.steps())
        lasting = RunRecord.read(self.folder).lasting_settings() if resumes else {}
        self._keep(lasting)
        self._record = RunRecord(self.config, self.task.fingerprints(), self._start_fingerprint())
        self.check_settings()
        if resumes:
            self.task.prepare(self.folder.path / TOKENIZER, None)
        else:
            self.task.prepare(None, self._start if self.config.init_from else None)
            logger.info("%s", self.task.summary)
        return lasting

    def _keep(self, lasting: dict[str, Any]) -> None:
        config = validate(TrainConfig, merge(lasting, self.config.given()))
        if config.model_dump() != self.config.model_dump():
            self.config, self.task = config, TASK_CLASSES[config.task](config)

    @functools.cached_property
    def _start(self) -> Path:
        """The local folder of the model that the run starts from."""
        location = str(self.config.init_from)
        if starts_pretrained(self.config):
            return encoder_files.fetch_pretrained(location)
        return locate(location)

    def _start_fingerprint(self) -> str | None:
        """On resume the starting run may have gone on, or be missing from a new machine."""
        start = self.config.init_from
        if self.folder.steps():
            stored = RunRecord.read(self.folder)
            if stored.config.init_from == start or (stored.config.init_from and is_gone(start)):
                return stored.start_fingerprint
        if not start:
            return None
        if starts_pretrained(self.config):
            return fingerprint(str(self._start / encoder_files.WEIGHTS))
        folder = RunFolder(self._start)
        index = folder.files(folder.choose("best")[0])[-1]  # It holds each tensor's checksum.
        return fingerprint(str(index))

    def _print_new_rate(self, stored: RunRecord, step: int) -> None:
        old, new = stored.schedule_steps, self._record.schedule_steps
        if old != new and self.config.schedule.kind != "plateau":
            rates = (float(_schedule(record)(step)) for record in (stored, self._record))
            logger.info(
                "The schedule was %d steps long and is now %d, so the rate goes from %.3g to %.3g.",
                *(old, new, *rates),
            )


def _schedule(record: RunRecord) -> Any:
    config = record.config
    assert config.optimizer.learning_rate is not None, "the preset gives one"
    return build_schedule(config.schedule, config.optimizer.learning_rate, record.schedule_steps)


def _packed(task: Task) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        task.save_tokenizer(Path(scratch))
        files = Path(scratch).iterdir()
        return {file.name: base64.b64encode(file.read_bytes()).decode() for file in files}


@contextlib.contextmanager
def _unpacked(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            (Path(scratch) / name).write_bytes(base64.b64decode(content))
        yield Path(scratch)
