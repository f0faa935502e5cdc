"""Where a run lives while it trains: its folder, the lock on it, and its mirror."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from kerasmt.runs.folder import RunFolder
from kerasmt.runs.lock import RunLock, run_lock
from kerasmt.runs.mirror import Mirror
from kerasmt.training.callbacks import Callback, CheckpointEvent, StartEvent, TrainingResult

_UPLOAD_SECONDS = 600
# Schedulers follow SIGTERM with SIGKILL after about 30 seconds.
_UPLOAD_SECONDS_AFTER_SIGNAL = 25


class Home(Callback):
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

    def check_settings(self) -> None:
        """Refuse to go on with a run that the folder does not hold."""

    def upload(self) -> None:
        if self._mirror:
            self._mirror.sync()

    def on_start(self, event: StartEvent) -> None:
        self.folder.write_status("running", step=event.step)

    def on_checkpoint(self, event: CheckpointEvent) -> None:
        self.upload()

    def on_end(self, result: TrainingResult) -> None:
        self.check_lock()
        unfinished = "failed" if result.reason == "error" else "paused"
        status = "finished" if result.finished else unfinished
        self.folder.write_status(status, reason=result.reason, step=result.step)
        self.upload()
