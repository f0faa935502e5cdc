"""Messages on stderr. No TensorFlow."""

import logging


def show_messages() -> None:
    """Send the `kerasmt` logger to stderr, unless it already has a handler."""
    logger = logging.getLogger("kerasmt")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
