"""Signals and the time limit, which pause a run at the next safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

from kerasmt.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SIGNALS_TO_FORCE = 3


class Pause(Exception):  # noqa: N818
    """Raised at a safe point, to leave the loop."""

    def __init__(self, signal_number: int | None) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
        """None for the time limit."""


class StopRequests:
    """Collects the reasons to pause. Its handlers only take note, so no state is left half made."""

    def __init__(self, time_limit: float | None, started: float) -> None:
        self.progress_made = False
        """The time limit waits for this, or a queue with too short a limit would never finish."""
        self._deadline = None if time_limit is None else started + time_limit
        self._signals: list[int] = []

    def votes(self) -> dict[str, float]:
        """This host's reasons, as numbers that the hosts can add up."""
        late = self._deadline is not None and time.monotonic() >= self._deadline
        by_signal = {one.name: float(one in self._signals[:1]) for one in _SIGNALS}
        return by_signal | {"time_limit": float(late and self.progress_made)}

    @staticmethod
    def heed(votes: dict[str, float]) -> None:
        """Raise `Pause` if any host has a reason."""
        for one in _SIGNALS:
            if votes[one.name]:
                raise Pause(one.value)
        if votes["time_limit"]:
            raise Pause(None)

    def pass_on_late_signal(self) -> None:
        """A signal that came as the run was ending anyway must still stop the caller."""
        if self._signals:
            raise Interrupted(self._signals[0])

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Take over SIGINT and SIGTERM, and give them back. Only the main thread can."""
        with contextlib.ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                for one in _SIGNALS:
                    undo.callback(signal.signal, one, signal.signal(one, self._note))
            yield

    def _note(self, signal_number: int, _: FrameType | None) -> None:
        self._signals.append(signal_number)
        if len(self._signals) >= _SIGNALS_TO_FORCE:
            raise Interrupted(signal_number)
