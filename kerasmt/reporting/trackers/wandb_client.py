"""Weights & Biases."""

import os
from collections.abc import Mapping
from typing import Any

from kerasmt.config.training import ReportConfig
from kerasmt.errors import import_extra
from kerasmt.reporting.trackers.tracker import Client, TrackedRun
from kerasmt.training.callbacks import TrainingResult

_FINISH_SECONDS = 60


class WandbClient(Client):
    """The tracked run has the run's own id. `WANDB_MODE=offline` keeps it in the log folder."""

    title = "Weights & Biases"

    def __init__(self, config: ReportConfig) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._wandb = import_extra("wandb", "wandb", self.title)
        self._config = config
        self._run: Any = None

    def open(self, run: TrackedRun) -> bool:
        self._run = self._wandb.init(
            entity=self._config.wandb_entity,
            project=self._config.project,
            tags=self._config.tags or None,
            id=run.id,
            name=run.name,
            config=dict(run.settings),
            allow_val_change=True,
            dir=run.log_folder,
            resume="allow",
            reinit="create_new",  # A program may have a run of its own open.
            # Capturing the console would record each redrawing of the bar, and a mounted drive
            # may have no links. The metadata holds the command line, with any passwords in URLs.
            settings={
                "console": "off",
                "quiet": True,
                "symlink": False,
                "x_disable_meta": True,
                "finish_timeout": _FINISH_SECONDS,
            },
        )
        # W&B's own step takes one row only, and a step can have a report and a validation.
        self._run.define_metric("step", hidden=True)
        self._run.define_metric("*", step_metric="step")
        return not (self._run.offline or self._run.resumed)

    def send(self, step: int, figures: Mapping[str, float]) -> None:
        self._run.log({**figures, "step": step})

    def close(self, result: TrainingResult) -> None:
        self._run.finish(exit_code=int(result.reason == "error"))
