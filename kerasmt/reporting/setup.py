"""The reporters that a run's settings call for."""

import logging
from collections.abc import Callable
from pathlib import Path

from kerasmt.config.reporting import ReportConfig
from kerasmt.reporting.console.progress import Console
from kerasmt.reporting.curves import Curves
from kerasmt.reporting.log_folder import MetricsFile
from kerasmt.reporting.reporters import Reporters
from kerasmt.reporting.tensorboard.board import Board
from kerasmt.reporting.tensorboard.profiler import Profiler
from kerasmt.reporting.tensorboard.projector import Projector
from kerasmt.reporting.trackers.mlflow_client import MlflowClient
from kerasmt.reporting.trackers.tracker import Client, Tracker
from kerasmt.reporting.trackers.trackio_client import TrackioClient
from kerasmt.reporting.trackers.wandb_client import WandbClient
from kerasmt.training.callbacks import Callback

logger = logging.getLogger("kerasmt")

_CLIENTS: dict[str, Callable[[ReportConfig], Client]] = {
    "wandb": WandbClient,
    "mlflow": MlflowClient,
    "trackio": TrackioClient,
}


def build_callbacks(config: ReportConfig, log_dir: Path | None) -> list[Callback]:
    """The callbacks that show a run. They write nothing before `on_start`.

    `log_dir` is the run's own folder, `logs/RUN`; without one there is only the console.
    """
    reporters: dict[str, Callback] = {"The console": Console()} if config.console else {}
    if log_dir is not None:
        reporters["Writing metrics.jsonl"] = MetricsFile(log_dir)
        if config.projector:
            # TensorBoard looks for a run's embeddings only when it first sees the run's events.
            reporters["Writing the projector's embeddings"] = Projector(log_dir)
        reporters["Writing for TensorBoard"] = Board(log_dir, config.histograms_every)
        if config.profile_steps:
            reporters["The profiler"] = Profiler(log_dir, *config.profile_steps)
        reporters["Drawing the learning curves"] = Curves(log_dir)
        for name in dict.fromkeys(config.trackers):
            client = _CLIENTS[name](config)
            reporters[client.title] = Tracker(client, log_dir, f"{name}-{config.project}")
    elif config.trackers:
        logger.warning("Trackers need a log folder, and this run has none. Give a log_dir.")
    return [Reporters(reporters, log_dir)]
