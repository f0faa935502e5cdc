import logging
import logging.handlers

import pytest


@pytest.fixture
def warnings():
    """A function for the warnings so far. `caplog` misses them once messages are being shown."""
    handler = logging.handlers.BufferingHandler(capacity=10_000)
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("kerasmt")
    logger.addHandler(handler)
    yield lambda: [record.getMessage() for record in handler.buffer]
    logger.removeHandler(handler)
