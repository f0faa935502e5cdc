"""Fresh processes in which chosen packages cannot be imported."""

import subprocess
import sys

_START = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
sys.argv = sys.argv[2:]
run = runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module
run(sys.argv[0], run_name="__main__")
"""


def run_without(packages, program, *arguments, lines=(), status=0):
    """Run a script or a module on `lines`, and return its output's lines, or its error."""
    done = subprocess.run(
        [sys.executable, "-c", _START, packages, *map(str, (program, *arguments))],
        input="".join(line + "\n" for line in lines),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout.split("\n")[:-1]
