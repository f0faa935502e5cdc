"""One writer for each run, on file systems that have neither `flock` nor links."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout

from kerasmt.errors import TrainingError, UserError

LOCK = ".lock"

# filelock refuses contenders that disagree on the lease, so this is part of the folder's format.
_LEASE_SECONDS = 30.0
_HEARTBEAT_SECONDS = 1.0

logger = logging.getLogger("kerasmt")


class RunLock:
    """A file that names its holder, who touches it every second from a thread.

    A holder that died on this machine is replaced at once. One elsewhere cannot be asked, so it
    counts as dead when the file has stayed untouched for a whole lease.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder.resolve() / LOCK
        self._lease = SoftFileLease(
            self._file,
            lease_duration=_LEASE_SECONDS,
            heartbeat_interval=_HEARTBEAT_SECONDS,
            thread_local=False,
        )

    def acquire(self) -> None:
        try:
            # A dead holder's file may be removed in one attempt and replaced in the next.
            self._lease.acquire(timeout=0.1, poll_interval=0.02)
        except Timeout:
            if self._is_held_on_this_machine() or not self._outwait_holder():
                raise UserError(
                    f"{self._folder} is in use by {self._holder()}. "
                    "Wait for it or stop it, or give this run another --name."
                ) from None

    def release(self) -> None:
        self._lease.release()

    def check(self) -> None:
        """Call before a write: a holder that was frozen for a whole lease may have a successor."""
        if not self._file.parent.is_dir():
            raise TrainingError(
                f"{self._folder} has been moved or removed, so training stops. Move it back, or "
                "give its new --name and --checkpoint-dir, to go on from its last checkpoint."
            )
        if self._lease.owner is not None and not self._lease.is_lock_held_by_us:
            raise TrainingError(
                f"{self._folder} was taken over by {self._holder()} while this process was "
                "unresponsive. This one stops without saving."
            )

    def _is_held_on_this_machine(self) -> bool:
        """Whether the named process has this very file open: it may be suspended, yet alive."""
        if (pid := self._lease.pid) is None:
            return False
        try:
            return any(Path(file.path) == self._file for file in psutil.Process(pid).open_files())
        except psutil.Error:
            return False

    def _outwait_holder(self) -> bool:
        """Take the lock once its lease runs out. Give up at the first sign of life."""
        logger.info(
            "%s was locked by %s. Waiting up to %.0f seconds to see if it is still running.",
            self._folder,
            self._holder(),
            _LEASE_SECONDS,
        )
        first_seen = self._last_heartbeat()

        def is_alive() -> bool:
            return self._last_heartbeat() not in (first_seen, None)

        with suppress(Timeout):
            self._lease.acquire(_LEASE_SECONDS + 2 * _HEARTBEAT_SECONDS, cancel_check=is_alive)
        if not self._lease.is_locked and not is_alive():
            # A crash can leave the file empty, and filelock never lets an empty one expire.
            self._lease.force_break()
            with suppress(Timeout):
                self._lease.acquire(blocking=False)
        return self._lease.is_locked

    def _last_heartbeat(self) -> int | None:
        try:
            # Opening makes NFS ask the server; a bare stat may answer from a minute-old cache.
            with self._file.open("rb"):
                return self._file.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def _holder(self) -> str:
        if (owner := self._lease.owner) is None:
            return "an unknown process"
        host = owner.hostname.partition("?pidns")[0]
        return f"process {owner.pid} on {host}"


@contextmanager
def run_lock(folder: Path) -> Iterator[RunLock]:
    """Be the only writer of a run's folder, which is made if need be and not left behind empty."""
    lock = RunLock(folder)
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Choose another --checkpoint-dir, or copy the run to a folder that you can write to."
        ) from error
    try:
        yield lock
    finally:
        lock.release()
        if is_new:
            with suppress(OSError):
                folder.rmdir()
