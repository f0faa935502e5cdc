"""`kerasmt export MODEL --format FORMAT --output DIR`: a model that runs elsewhere."""

import logging
import shlex
import sys
from collections.abc import Sequence

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_model_flags
from kerasmt.config.base import validate
from kerasmt.config.export import ExportConfig

logger = logging.getLogger("kerasmt")


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(ExportConfig, arguments, "export")
    validate(ExportConfig, given)

    from kerasmt.export.writing import EXAMPLE, export_model

    folder = export_model(**given)
    megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    if (folder / EXAMPLE).exists():
        advice = f"Try it: python {shlex.quote(str(folder / EXAMPLE))} < source.txt"
    else:
        advice = "Its README.md shows how to load it."
    logger.info("Wrote %s (%.1f MB). %s", folder, megabytes, advice)


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
