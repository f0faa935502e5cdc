"""The events of a made-up run, for sending to reporters without training anything."""

from pathlib import Path

import numpy as np

from kerasmt.config.training import ReportConfig
from kerasmt.reporting.reporters import build_callbacks
from kerasmt.training.callbacks import (
    CheckpointEvent,
    LogEvent,
    RunDescription,
    StartEvent,
    StepEvent,
    TrainingResult,
    ValidationEvent,
)


def result(step, reason="limit"):
    return TrainingResult(reason, step, 1, 0, 1.0, {}, None, [], None)


class Run:
    """One invocation. Leaving out `end` is what a SIGKILL looks like to the log folder."""

    def __init__(
        self,
        folder,
        step=0,
        *,
        run_id="first",
        validation_due=False,
        model=None,
        description=None,
        total_steps=100,
        **settings,
    ):
        self.step = step
        self.callbacks = build_callbacks(ReportConfig(**{"console": False, **settings}), folder)
        description = description or RunDescription()
        start = StartEvent(step, total_steps, run_id, validation_due, model, description)
        self.send("on_start", start)

    def send(self, method, event):
        for callback in self.callbacks:
            getattr(callback, method)(event)
        return self

    def train(self, until, every=10, gradients=None, **metrics):
        for step in range(self.step + 1, until + 1):
            self.step = step
            self.send("on_step", StepEvent(step, 1, 1 / step, 100))
            if step % every == 0:
                figures = {"loss": 1 / step, **metrics}
                self.send("on_log", LogEvent(step, 1, figures, lambda: gradients))
        return self

    def validate(self, is_best=True, samples=(), **metrics):
        figures = {"loss": np.float32(2 / self.step), **metrics}
        return self.send("on_validation", ValidationEvent(self.step, 1, figures, is_best, samples))

    def save(self, folder=Path()):
        return self.send("on_checkpoint", CheckpointEvent(self.step, folder / f"ckpt-{self.step}"))

    def end(self, reason="limit"):
        return self.send("on_end", result(self.step, reason))
