import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")

PRELUDE = """
import atexit, ctypes, re, sys
from kerasmt.training import allocator

def show_megabytes(kind="VmRSS"):
    print(int(re.search(kind + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000)
"""


def run(program, *arguments, **options):
    command = [sys.executable, "-c", PRELUDE + program, *arguments]
    return subprocess.run(command, text=True, capture_output=True, check=True, **options)


def megabytes(program):
    return map(float, run(f"allocator.keep_freed_memory()\n{program}").stdout.split())


def test_freed_memory_is_kept_except_around_compiling():
    before, kept, compiling, compiled, kept_again = megabytes("""
show_megabytes()
len(b"x" * 100_000_000)
show_megabytes()
with allocator.releasing_freed_memory():
    show_megabytes()
    len(b"x" * 100_000_000)
show_megabytes()
len(b"x" * 100_000_000)
show_megabytes()
""")
    assert min(kept, kept_again) - before > 90
    assert max(compiling, compiled) - before < 10


def test_room_for_a_steps_buffer_is_kept_once():
    before, after = megabytes("""
with allocator.releasing_freed_memory():
    gap, beyond = b"x" * 101_000_000, b"x" * 5_000_000
    del gap
show_megabytes()
len(b"x" * 100_000_000)
lasting = b"x" * 3_000_000
len(b"x" * 100_000_000)
show_megabytes()
""")
    assert 90 < after - before < 130


def test_compiling_often_takes_no_address_space():
    before, after = megabytes("""
gap, beyond = b"x" * 100_000_000, b"x" * 5_000_000
del gap
show_megabytes("VmSize")
for _ in range(5):
    with allocator.releasing_freed_memory():
        pass
show_megabytes("VmSize")
""")
    assert after - before < 20


@pytest.mark.parametrize(
    ("flag", "has_many"), [("--jit-compile", True), ("--no-jit-compile", False)]
)
def test_only_a_compiled_step_gives_threads_arenas_of_their_own(flag, has_many, tmp_path):
    """Preset auto reads the corpus, and so starts a thread, before the limit can be known."""
    (tmp_path / "pairs.tsv").write_text("".join(f"dog {n}\tHund {n}\n" for n in range(300)))
    program = """
from kerasmt.__main__ import main
atexit.register(ctypes.CDLL(None).malloc_stats)
main()
"""
    flags = "--train pairs.tsv --max-steps 1 --model.encoder-layers 1 --model.decoder-layers 1"
    statistics = run(program, "train", flag, *flags.split(), cwd=tmp_path).stderr
    assert (statistics.count("\nArena ") > 4) == has_many
