"""The frame around every command: messages on stderr, and the exit status."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from kerasmt.cli.process import keep_freed_memory, quieten_tensorflow
from kerasmt.errors import Interrupted, TrainingError, UserError, without_logins
from kerasmt.reporting.console.terminal import show_messages

logger = logging.getLogger("kerasmt")


def run_command(main: Callable[[Sequence[str]], None], arguments: Sequence[str]) -> NoReturn:
    """Call a command's `main`, and exit with the status that its outcome calls for."""
    keep_freed_memory()
    quieten_tensorflow()
    show_messages()
    signal.signal(signal.SIGTERM, _interrupt)
    sys.argv = list(map(without_logins, sys.argv))  # Trackers record the command line.
    sys.exit(_status_of(main, arguments))


def _interrupt(signal_number: int, _: object) -> None:
    raise Interrupted(signal_number)


def _status_of(main: Callable[[Sequence[str]], None], arguments: Sequence[str]) -> int:
    try:
        main(arguments)
        sys.stdout.flush()
    except (UserError, TrainingError) as error:
        logger.error("%s", error)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python flushes stdout once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
