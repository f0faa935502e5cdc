import platform
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import re, sys, time
from kerasmt.training import allocator

def resident():
    return int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000

allocator.keep_freed_memory()
if sys.argv[1] == "watched":
    allocator.PeakWatcher().on_step(None)
pieces = [b"x" * 100_000 for _ in range(2000)]
time.sleep(0.5)
del pieces[::2]
time.sleep(0.5)
print(resident())
whole = b"x" * 100_000_000
time.sleep(0.5)
print(resident())
"""


def megabytes(mode):
    """Resident memory with 100 MB of gaps, and then with 100 MB more that fit into none of them."""
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, mode], text=True)
    return np.array(output.split(), float)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_until_the_process_outgrows_it():
    saved_before, saved_after = megabytes("plain") - megabytes("watched")
    assert abs(saved_before) < 10
    assert saved_after > 80
