"""Settings for what a run shows."""

from kerasmt.config.base import Settings


class ReportConfig(Settings):
    """What goes to the terminal, TensorBoard and trackers. All of it may change on resume."""

    console: bool = True
    """Show the bar, reports and validation tables."""
