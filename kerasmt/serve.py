"""`kerasmt serve MODEL...`: LibreTranslate's HTTP API, and a page."""

import logging
import os
import sys
from collections.abc import Sequence

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_model_flags
from kerasmt.config.base import validate
from kerasmt.config.serving import KEY_VARIABLE, ServeConfig
from kerasmt.errors import import_extra
from kerasmt.serving.startup import load_pairs

logger = logging.getLogger("kerasmt")


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(ServeConfig, arguments, "serve")
    config = validate(ServeConfig, given)
    for module in ("starlette", "uvicorn", "python_multipart"):
        import_extra(module, "serve", "kerasmt serve")

    from kerasmt.serving.app import build_app
    from kerasmt.serving.listening import address, is_loopback, listen, run

    key = os.environ.get(KEY_VARIABLE, "").strip()
    with listen(config.host, config.port) as listener:
        pairs = load_pairs(config)
        if not key and not is_loopback(listener):
            logger.warning("Anyone who can reach this port can translate. Set %s.", KEY_VARIABLE)
        logger.info("Serving %s at %s (Ctrl-C stops it)", pairs, address(listener))
        run(build_app(pairs, config, key), listener)


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
