import platform
import subprocess
import sys

import pytest

PROGRAM = """
import re
from kerasmt.training import allocator

def show_megabytes():
    print(int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000)

allocator.keep_freed_memory()
buffer = b"x" * 100_000_000
show_megabytes()
del buffer
show_megabytes()
allocator.release_freed_memory()
show_megabytes()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_until_it_is_released():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    in_use, freed, released = map(float, output.split())
    assert in_use - freed < 10
    assert freed - released > 80
