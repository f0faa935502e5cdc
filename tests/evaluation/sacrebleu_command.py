"""The `sacrebleu` command, which is the reference for every score."""

import json
import subprocess
import sys


def write_lines(path, lines):
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def sacrebleu(references, *arguments):
    """What the command prints, to six decimals."""
    command = [sys.executable, "-m", "sacrebleu", references, "--width", "6", *arguments]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
