"""When glibc keeps freed memory, and when it gives it back. Elsewhere this does nothing."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_LARGEST_C_INT = 2**31 - 1
_LARGEST_GAP = 16 * 2**20
_MOST_ARENAS = 16
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_tuned: ctypes.CDLL | None = None
"""glibc, once `keep_freed_memory` has changed its settings."""


def keep_freed_memory() -> None:
    """Stop glibc from handing large buffers back to the kernel after each step.

    Faulting them in again costs about a third of a training step on a CPU. Call this before
    TensorFlow starts its threads. A user's own `MALLOC_*` variables take precedence.
    """
    global _tuned
    if not _GLIBC or any(name.startswith("MALLOC_") for name in os.environ):
        return
    _tuned = _GLIBC
    _tuned.mallopt(_M_TRIM_THRESHOLD, _LARGEST_C_INT)
    _tuned.mallopt(_M_MMAP_MAX, 0)
    # With oneDNN, TensorFlow would keep a second pool of freed memory beside glibc's.
    os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")


def limit_arenas(main_thread_allocates: bool = False) -> None:
    """Have all threads allocate from one heap. glibc keeps the first limit that a thread meets.

    Other heaps cannot keep a buffer of over 64 MB, and each keeps freed memory of its own. Where
    the `main_thread_allocates` all large buffers, they spare the others the wait for its lock.
    """
    if _tuned:
        _tuned.mallopt(_M_ARENA_MAX, _MOST_ARENAS if main_thread_allocates else 1)


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextlib.contextmanager
def releasing_freed_memory() -> Iterator[None]:
    """For work such as compiling, which frees a great deal that no step will need again.

    Memory goes back before and after. In between, it would only have to be faulted in again.
    """
    release_freed_memory()
    try:
        yield
    finally:
        release_freed_memory()
        if _tuned:
            _split_gaps(_tuned)


def _split_gaps(glibc: ctypes.CDLL) -> None:
    """Leave a byte in use every so often, so that a step's buffer can only lie at the heap's end.

    In a gap, a small allocation would soon take its place, and room for it would be kept twice.
    """
    glibc.sbrk.restype = glibc.malloc.restype = ctypes.c_void_p
    end, blocks = glibc.sbrk(ctypes.c_ssize_t(0)), []
    while (block := glibc.malloc(_LARGEST_GAP)) and block + _LARGEST_GAP <= end:
        blocks.append(block)
    glibc.free(ctypes.c_void_p(block))
    for block in blocks:
        glibc.realloc(ctypes.c_void_p(block), 1)
