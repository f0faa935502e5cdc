"""Where a run lives while it trains: its folder, the lock on it, and its mirror."""

import abc
import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kerasmt.config.base import flatten
from kerasmt.errors import TrainingError
from kerasmt.runs.folder import STATUS, RunFolder, write_atomically
from kerasmt.runs.lock import RunLock, run_lock
from kerasmt.runs.record import compare, refusal
from kerasmt.runs.remote.mirror import Mirror
from kerasmt.training.callbacks import Callback, CheckpointEvent, StartEvent, TrainingResult

logger = logging.getLogger("kerasmt")
_UPLOAD_SECONDS = 600
# Schedulers follow SIGTERM with SIGKILL after about 30 seconds.
_UPLOAD_SECONDS_AFTER_SIGNAL = 25


class Home(Callback, abc.ABC):
    """Keeps `status.json` and the mirror up to date. Only the chief holds it."""

    def __init__(
        self, folder: RunFolder, log_dir: Path | None = None, mirror_url: str | None = None
    ) -> None:
        self.folder = folder
        self._log_dir, self._mirror_url = log_dir, mirror_url
        self._lock: RunLock | None = None
        self._mirror: Mirror | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Be the only writer, with the folder no older than its mirror."""
        patience = _UPLOAD_SECONDS
        with run_lock(self.folder.path) as self._lock:
            if self._mirror_url and self._log_dir:
                self._mirror = Mirror(self._mirror_url, self.folder.path, self._log_dir)
                self._mirror.check()
                self._mirror.restore()
            try:
                yield
            except KeyboardInterrupt:
                patience = _UPLOAD_SECONDS_AFTER_SIGNAL
                raise
            finally:
                if self._mirror:
                    self._mirror.close(patience)

    def check_lock(self) -> None:
        if self._lock:
            self._lock.check()

    @abc.abstractmethod
    def check_settings(self) -> list[str]:
        """Refuse to go on with another run than the folder's. Returns the permitted changes."""

    @abc.abstractmethod
    def _write_settings(self, step: int) -> None:
        """Store what defines the run, which is about to train from `step`."""

    def _print_changes(self) -> None:
        for change in self.check_settings():
            logger.info("Changed: %s.", change)

    def upload(self) -> None:
        if self._mirror:
            self._mirror.sync()

    def on_start(self, event: StartEvent) -> None:
        try:
            self._write_settings(event.step)
            self.folder.write_status("running", step=event.step)
        except OSError as error:
            raise TrainingError(
                f"Cannot write to {self.folder.path} ({error}). Free some disk space."
            ) from error

    def on_checkpoint(self, event: CheckpointEvent) -> None:
        self.upload()

    def on_end(self, result: TrainingResult) -> None:
        self.check_lock()
        unfinished = "failed" if result.reason == "error" else "paused"
        status = "finished" if result.finished else unfinished
        try:
            self.folder.write_status(status, reason=result.reason, step=result.step)
        except OSError as error:
            logger.warning("The run is %s, but %s cannot say so: %s", status, STATUS, error)
        self.upload()


class PlainHome(Home):
    """The folder of a user's own model, of which only the trainer's settings are known."""

    def __init__(self, folder: RunFolder, settings: Mapping[str, Any]) -> None:
        super().__init__(folder)
        self._file = folder.path / "trainer.json"
        self._settings = json.loads(json.dumps(flatten(settings), default=str))

    def check_settings(self) -> list[str]:
        if not (self.folder.steps() and self._file.exists()):
            return []
        stored = json.loads(self._file.read_bytes())
        # Another version of Keras may describe an optimizer with more keys or fewer.
        new = stored | {name: one for name, one in self._settings.items() if name in stored}
        permitted, refused = compare(stored, new)
        if refused:
            raise refusal(self.folder, refused, "Use a new checkpoint_dir to start another run.")
        return permitted

    def _write_settings(self, step: int) -> None:
        self._print_changes()
        write_atomically(self._file, json.dumps(self._settings, indent=2) + "\n")
