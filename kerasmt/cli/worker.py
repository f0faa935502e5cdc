"""How a worker of a cluster leaves when it fails."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

from kerasmt.distributed.cluster import find_cluster
from kerasmt.errors import TrainingError, UserError

logger = logging.getLogger("kerasmt")


@contextlib.contextmanager
def leaving_abruptly_on_failure() -> Iterator[None]:
    """The others may be waiting for this worker inside TensorFlow.

    It notices a broken connection, but not always a peer that shuts down in good order. By the
    time an exception gets here, the run has been saved and its lock given back.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or find_cluster() is None:
            raise
        logger.error("%s", error, exc_info=not isinstance(error, TrainingError))
        sys.stderr.flush()
        os._exit(1)
