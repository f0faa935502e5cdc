"""What a command does with flagged translations: warnings, `--report` and `--strict`."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from kerasmt.cli.streams import json_line
from kerasmt.errors import UserError
from kerasmt.text.flags import FlagSummary
from kerasmt.text.raw import Translation

logger = logging.getLogger("kerasmt")


@contextlib.contextmanager
def flag_report(
    file: str | None, strict: bool, other_files: Sequence[str | None]
) -> Iterator[Callable[..., None]]:
    """Give a function `note(source, translation, line=..., **keys)`, to call for each segment.

    It writes the flagged ones to `file`, which may not be one of the command's `other_files`.
    At the end come the warnings and, with `strict`, status 1 if there are any.
    """
    summary = FlagSummary()
    with contextlib.ExitStack() as stack:
        report = stack.enter_context(_opened(file, other_files)) if file else None

        def note(source: str, translation: Translation, line: int, **keys: object) -> None:
            summary.add(translation.flags, line)
            if report and translation.flags:
                entry = {"line": line, **keys, "source": source, "translation": translation.text}
                report.write(json_line(entry | {"flags": [*map(asdict, translation.flags)]}) + "\n")

        yield note
    summary.log()
    if strict and summary.flagged:
        logger.error("--strict: %d of %d segments are flagged.", summary.flagged, summary.lines)
        raise SystemExit(1)


def _opened(file: str, other_files: Sequence[str | None]) -> TextIO:
    path = Path(file)
    if any(path.resolve() == Path(other).resolve() for other in other_files if other):
        raise UserError(f"--report would overwrite {file}. Give it a file of its own.")
    try:
        return path.open("w", buffering=1, encoding="utf-8")
    except OSError as error:
        raise UserError(f"--report {file} cannot be written: {error.strerror}.") from None
