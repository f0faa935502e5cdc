"""When glibc keeps freed memory, and when it gives it back. Elsewhere this does nothing."""

import ctypes
import os
import platform
import threading
from pathlib import Path

from kerasmt.training.callbacks import Callback, StepEvent, TrainingResult

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_LARGEST_C_INT = 2**31 - 1
_SECONDS_BETWEEN_LOOKS, _NEW_PEAK = 0.02, 1.01
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Stop glibc from handing large buffers back to the kernel after each step.

    Faulting them in again costs about a third of a training step on a CPU. Call this before
    TensorFlow starts its threads. A user's own `MALLOC_*` variables take precedence.
    """
    if not _GLIBC or any(name.startswith("MALLOC_") for name in os.environ):
        return
    _GLIBC.mallopt(_M_TRIM_THRESHOLD, _LARGEST_C_INT)
    _GLIBC.mallopt(_M_MMAP_MAX, 0)
    _GLIBC.mallopt(_M_ARENA_MAX, 1)
    # With oneDNN, TensorFlow would keep a second pool of freed memory beside glibc's.
    os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


class PeakWatcher(Callback):
    """Gives freed memory back whenever the process grows beyond its largest size so far.

    What is free at such a time has just proved useless: it is the compiler's small pieces, or the
    gap of a step's buffer that the next one misses by a few bytes. Both come about within a call
    to TensorFlow, so a thread has to watch for them. Before the first step it would only slow
    the compiler down.
    """

    def __init__(self) -> None:
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def on_step(self, event: StepEvent) -> None:
        if _GLIBC and self._thread.ident is None:
            self._thread.start()

    def on_end(self, result: TrainingResult) -> None:
        self._done.set()

    def _watch(self) -> None:
        peak = 0
        while not self._done.wait(_SECONDS_BETWEEN_LOOKS):
            # The peak that `getrusage` gives may be that of the parent process.
            resident = int(Path("/proc/self/statm").read_text().split()[1])
            if resident > _NEW_PEAK * peak:
                release_freed_memory()
                peak = resident
