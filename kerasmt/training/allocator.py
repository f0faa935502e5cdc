"""When glibc keeps freed memory, and when it gives it back. Elsewhere this does nothing."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_LARGEST_C_INT = 2**31 - 1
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
