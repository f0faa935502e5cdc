"""Runs the commands as a user would, each in a process of its own."""

import subprocess
import sys


def command(verb, *arguments):
    return [sys.executable, "-m", f"kerasmt.{verb}", *map(str, arguments)]


def run(verb, *arguments, stdin="", cwd=None, env=None):
    return subprocess.run(
        command(verb, *arguments),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=env,
        timeout=600,
        check=False,
    )
