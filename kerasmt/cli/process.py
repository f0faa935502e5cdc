"""Settings for the whole process, which a command may make and a library must not."""

import contextlib
import gc
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from kerasmt.distributed.cluster import find_cluster
from kerasmt.distributed.hardware import listed_gpus
from kerasmt.distributed.processor import xla_flags
from kerasmt.errors import TrainingError, UserError

_OPTIONAL_FOR_KERAS = {"IPython", "boto3", "jax", "matplotlib", "pandas", "scipy", "sklearn"}
_ONEDNN_NOTICE = re.compile(rb".*(absl::InitializeLog|oneDNN custom operations are on).*\n")


def fill_closed_streams() -> None:
    """Occupy closed streams before a file takes their numbers. Input and results then fail."""
    streams = (
        ("stdin", os.O_WRONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    )
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def compile_quickly() -> None:
    """Tune XLA for the CPU, unless there is a GPU or the user has set `XLA_FLAGS`."""
    if not listed_gpus():
        os.environ.setdefault("XLA_FLAGS", xla_flags())
    # Importing and tracing make millions of lasting objects, which Python would scan repeatedly.
    gc.set_threshold(100_000, 50, 100)


def quieten_tensorflow() -> None:
    """Hide TensorFlow's start-up chatter, unless `TF_CPP_MIN_LOG_LEVEL` asks for it."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        # It takes the traces of the step's several functions for one that is traced too often.
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
        # It announces oneDNN while it is imported, whatever its log level.
        sys.meta_path.insert(0, _ImportWithin(_without_onednn_notice, ("tensorflow",)))


def import_less() -> None:
    """Keep Keras from importing the optional packages that it would only use for other work."""
    sys.meta_path.insert(0, _ImportWithin(_without_optional_packages, ("tensorflow", "keras")))


class _ImportWithin(NamedTuple):
    """A finder that has some packages imported within a context."""

    context: Callable[[], contextlib.ContextDecorator]
    packages: tuple[str, ...]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.packages:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in later)), None)
        if spec:
            spec.loader.exec_module = self.context()(spec.loader.exec_module)
        return spec


@contextlib.contextmanager
def _without_optional_packages() -> Iterator[None]:
    """They look absent within this, and anything may import them afterwards."""
    hidden: dict[str, Any] = dict.fromkeys(_OPTIONAL_FOR_KERAS - sys.modules.keys())
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def _without_onednn_notice() -> Iterator[None]:
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.write(_ONEDNN_NOTICE.sub(b"", held.read()))


def use_devices(names: Sequence[str]) -> None:
    """Run a model on these devices only, and leave their memory to others until it is needed."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if [name.lower() for name in names] == ["cpu"]:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif names:
        from kerasmt.distributed.devices import claim_devices

        claim_devices(names)


@contextlib.contextmanager
def as_worker() -> Iterator[bool]:
    """Yields whether this process is the chief. In a cluster, a failure ends it abruptly.

    The others may be waiting for it inside TensorFlow, which notices a broken connection, but not
    always a peer that shuts down in good order. By then the run is saved and its lock given back.
    """
    cluster, logger = find_cluster(), logging.getLogger("kerasmt")
    if cluster and cluster.rank:
        logger.setLevel(logging.WARNING)
    try:
        yield cluster is None or cluster.rank == 0
    except Exception as error:
        if isinstance(error, UserError) or cluster is None:
            raise
        logger.error("%s", error, exc_info=not isinstance(error, TrainingError))
        sys.stderr.flush()
        os._exit(1)
