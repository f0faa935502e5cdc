"""The `example.py` of each format, which must stand alone."""

import re
from importlib import resources


def example_for(format: str) -> str:
    """The format's script, with the shared code in place of its import."""
    folder = resources.files(__name__)
    script = (folder / f"{format}_example.py").read_text("utf-8")
    shared = (folder / "lines.py").read_text("utf-8").partition("\n\n")[2]
    return re.sub(rf"from {re.escape(__name__)}\.lines import .*\n", lambda _: shared, script)
