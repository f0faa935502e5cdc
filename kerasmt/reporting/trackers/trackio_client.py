"""Trackio."""

import contextlib
import contextvars
import io
import logging
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from kerasmt.config.training import ReportConfig
from kerasmt.errors import import_extra
from kerasmt.reporting.trackers.tracker import Client, TrackedRun
from kerasmt.training.callbacks import TrainingResult

logger = logging.getLogger("kerasmt")


class TrackioClient(Client):
    """Trackio resumes by name, so the tracked run's name ends with a part of the run's id."""

    title = "Trackio"

    def __init__(self, config: ReportConfig) -> None:
        self._trackio = import_extra("trackio", "trackio", self.title)
        self._config = config
        # Trackio keeps its current run in a context variable. A context of our own follows us
        # from thread to thread, and leaves a program's own run alone.
        self._context = contextvars.Context()

    def open(self, run: TrackedRun) -> bool:
        tags = {"tags": list(self._config.tags)} if self._config.tags else {}
        with contextlib.redirect_stdout(io.StringIO()) as greeting, self._offline_unless_asked():
            self._context.run(
                self._trackio.init,
                project=self._config.project,
                name=f"{run.name}-{run.id[:6]}",
                config={**run.settings, **tags},
                resume="allow",
                space_id=self._config.trackio_space,
                private=True,
                embed=False,  # In Colab, an embedded dashboard gets a public address.
                auto_log_cpu=False,
                auto_log_gpu=False,
            )
        # Trackio colours its greeting wherever that goes.
        logger.info("%s", re.sub(r"\x1b\[[\d;]*m", "", greeting.getvalue()).strip())
        return "Created new run" in greeting.getvalue()  # It tells this in no other way.

    @contextlib.contextmanager
    def _offline_unless_asked(self) -> Iterator[None]:
        """Even for a local run, Trackio would ask Hugging Face for the user's name."""
        hub: Any = import_extra("huggingface_hub.constants", "trackio", self.title)
        before = hub.HF_HUB_OFFLINE
        space = self._config.trackio_space or os.environ.get("TRACKIO_SPACE_ID")
        hub.HF_HUB_OFFLINE = before or not space
        try:
            yield
        finally:
            hub.HF_HUB_OFFLINE = before

    def send(self, step: int, figures: Mapping[str, float]) -> None:
        self._context.run(self._trackio.log, dict(figures), step=step)

    def close(self, result: TrainingResult) -> None:
        self._context.run(self._trackio.finish)
