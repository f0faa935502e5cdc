"""The reporters that a run's settings call for."""

from pathlib import Path

from kerasmt.config.reporting import ReportConfig
from kerasmt.reporting.board import Board
from kerasmt.reporting.console import Console
from kerasmt.reporting.curves import Curves
from kerasmt.reporting.metrics_file import MetricsFile
from kerasmt.reporting.profiler import Profiler
from kerasmt.reporting.projector import Projector
from kerasmt.reporting.reporters import Reporters
from kerasmt.training.callbacks import Callback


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
    return [Reporters(reporters, log_dir)]
