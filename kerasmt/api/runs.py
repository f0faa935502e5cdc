"""From a run's settings to all that the trainer needs."""

import base64
import dataclasses
import hashlib
import logging
import tempfile
from pathlib import Path
from typing import Any

import keras

from kerasmt.api.home import Home
from kerasmt.api.models import freeze, start_from
from kerasmt.api.settings import folder_of
from kerasmt.config.run import TrainConfig
from kerasmt.data.demo import write_demo
from kerasmt.data.prepare import PreparedData, fingerprints, prepare
from kerasmt.data.vocabulary import Vocabulary
from kerasmt.reporting.build import build_callbacks
from kerasmt.runs.cache import cache_folder
from kerasmt.runs.folder import SEEN_SOURCES, TOKENIZER, RunFolder, flush_to_disk
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord
from kerasmt.tasks.text_metrics import check_metrics
from kerasmt.tasks.translation import TranslationTask
from kerasmt.training.callbacks import RunDescription
from kerasmt.training.cluster import shared_settings
from kerasmt.training.devices import set_up_devices
from kerasmt.training.feed import Feed
from kerasmt.training.loop import planned_steps
from kerasmt.training.optimizers import build_optimizer
from kerasmt.training.replicas import Replicas
from kerasmt.training.schedules import build_schedule

logger = logging.getLogger("kerasmt")


class Run(Home):
    """A run that its settings define. It writes nothing of its own until training starts."""

    _record: RunRecord
    _data: PreparedData

    def __init__(self, config: TrainConfig) -> None:
        self.config, self.log_dir = config, Path(config.log_dir) / str(config.name)
        mirror = config.mirror and f"{config.mirror.rstrip('/')}/{config.name}"
        super().__init__(folder_of(config), self.log_dir, mirror)
        self._check_extras()
        self.strategy, dtype = set_up_devices(config)
        replicas = Replicas(self.strategy)
        replicas.check_agreement(lambda: {"The precision": dtype.removeprefix("mixed_")})
        self._prepare_on_every_host(replicas)
        self.train_loader = self._data.train_loader(config.seed)
        self.valid_loader = self._data.valid_loader()
        steps = config.schedule.steps or planned_steps(config, Feed(self.train_loader, list))
        self._record = dataclasses.replace(self._record, schedule_steps=steps or 1)
        keras.utils.set_random_seed(config.seed)
        with replicas.watching_peers(), replicas.scope():
            self.task = TranslationTask(config, self._data, dtype)
            model = self.task.model
            replicas.from_chief(self._take_starting_weights)
            freeze(model, config.freeze)
            self.optimizer = build_optimizer(
                config.optimizer, _schedule(self._record), model.trainable_weights
            )

    def description(self) -> RunDescription:
        texts = {"corpus": self._data.report.full()}
        return RunDescription(self._record.settings(), texts, self.task.embeddings())

    def check_settings(self) -> list[str]:
        if not self.folder.steps():
            return []
        return self._record.changes_from(RunRecord.read(self.folder), self.folder)

    def _write_settings(self, step: int) -> None:
        if step:
            self._print_changes()
            self._print_new_rate(RunRecord.read(self.folder), step)
        else:
            tokenizer, seen = self.folder.path / TOKENIZER, self.folder.path / SEEN_SOURCES
            self._data.vocabulary.save(tokenizer)
            self._data.seen_sources.save(seen)
            flush_to_disk([seen, *tokenizer.iterdir()])
        self._record.write(self.folder)

    def _take_starting_weights(self) -> None:
        if self.config.init_from and not self.folder.steps():
            start_from(self.task.model, self._starting_folder(), self.config.skip_mismatched)

    def _check_extras(self) -> None:
        check_metrics(self.config.validation.metrics, self.config.validation.tokenize)
        build_callbacks(self.config.report, self.log_dir)

    def _prepare_on_every_host(self, replicas: Replicas) -> None:
        """The chief alone checks the folder and learns the tokenizer; the others are sent it."""
        data = self.config
        if data.is_demo:
            demo = write_demo(cache_folder() / "demo")
            data = data.model_copy(update={"train": demo.train, "valid": demo.valid})

        def facts() -> dict[str, Any]:
            hashes = {f"The hash of {role}": one[:12] for role, one in fingerprints(data).items()}
            return shared_settings(self.config) | hashes

        def as_chief() -> dict[str, str]:
            with self.held():
                self._record = RunRecord(self.config, fingerprints(data), self._start_fingerprint())
                self.check_settings()
                self._data = prepare(data, self._given_vocabulary())
            if not self.folder.steps():
                logger.info("%s", self._data.report.short())
            return _packed(self._data.vocabulary) if replicas.has_peers else {}

        def as_another() -> None:
            if not replicas.is_chief:
                self._record = RunRecord(self.config, {})
                self._data = prepare(data, _unpacked(packed))

        replicas.check_agreement(facts)
        packed = replicas.from_chief(as_chief)
        replicas.from_each_host(as_another)

    def _given_vocabulary(self) -> Vocabulary | None:
        if self.folder.steps():
            return Vocabulary.load(self.folder.path / TOKENIZER)
        if self.config.init_from:
            return Vocabulary.load(self._starting_folder().path / TOKENIZER)
        return None

    def _starting_folder(self) -> RunFolder:
        return RunFolder(locate(str(self.config.init_from)))

    def _start_fingerprint(self) -> str | None:
        """On resume the starting run may have gone on, or be missing from a new machine."""
        start = self.config.init_from
        if self.folder.steps():
            stored = RunRecord.read(self.folder)
            if stored.config.init_from == start or (stored.config.init_from and _is_gone(start)):
                return stored.start_fingerprint
        if not start:
            return None
        folder = self._starting_folder()
        index = folder.files(folder.choose("best")[0])[-1]  # It holds each tensor's checksum.
        return hashlib.sha256(index.read_bytes()).hexdigest()

    def _print_new_rate(self, stored: RunRecord, step: int) -> None:
        old, new = stored.schedule_steps, self._record.schedule_steps
        if old != new and self.config.schedule.kind != "plateau":
            rates = (float(_schedule(record)(step)) for record in (stored, self._record))
            logger.info(
                "The schedule was %d steps long and is now %d, so the rate goes from %.3g to %.3g.",
                *(old, new, *rates),
            )


def _is_gone(model: str | None) -> bool:
    return model is not None and "://" not in model and not Path(model).exists()


def _schedule(record: RunRecord) -> Any:
    config = record.config
    assert config.optimizer.learning_rate is not None, "the preset gives one"
    return build_schedule(config.schedule, config.optimizer.learning_rate, record.schedule_steps)


def _packed(vocabulary: Vocabulary) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary.save(Path(scratch) / TOKENIZER)
        files = (Path(scratch) / TOKENIZER).iterdir()
        return {file.name: base64.b64encode(file.read_bytes()).decode() for file in files}


def _unpacked(files: dict[str, str]) -> Vocabulary:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            (Path(scratch) / name).write_bytes(base64.b64decode(content))
        return Vocabulary.load(Path(scratch))
