"""Settings for what a run shows."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from kerasmt.config.base import Settings

TrackerName = Literal["wandb", "mlflow", "trackio"]

_TRACKER_OF_SETTING = {
    "wandb_entity": "wandb",
    "mlflow_checkpoints": "mlflow",
    "trackio_space": "trackio",
}


class ReportConfig(Settings):
    """What goes to the terminal, TensorBoard and trackers. All of it may change on resume."""

    console: bool = True
    """Show the bar, reports and validation tables."""

    projector: bool = True
    """Keep a copy of the embeddings for TensorBoard's projector."""

    histograms_every: PositiveInt | None = Field(None, json_schema_extra={"metavar": "N"})
    """Add histograms of weights and gradients to the first report after every N steps."""

    profile_steps: tuple[PositiveInt, PositiveInt] | None = Field(
        None, json_schema_extra={"metavar": "STEP", "nargs": 2}
    )
    """Record a profiler trace from the first of these steps to the second."""

    trackers: tuple[TrackerName, ...] = Field(
        (), json_schema_extra={"metavar": "wandb|mlflow|trackio"}
    )
    """Also report to these experiment trackers. Each needs the extra of its name."""

    project: str = Field("kerasmt", min_length=1)
    """The trackers' project; MLflow calls it an experiment."""

    tags: tuple[str, ...] = ()
    """Tags for the tracked run."""

    wandb_entity: str | None = None
    """The Weights & Biases user or team that owns the project."""

    mlflow_checkpoints: bool = False
    """Store each checkpoint, with the tokenizer and settings, as MLflow artifacts."""

    trackio_space: str | None = None
    """A Hugging Face Space (USER/NAME) for Trackio. Without one, Trackio stays on this machine."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError("--report.profile-steps takes the first step, then the last.")
        for name, tracker in _TRACKER_OF_SETTING.items():
            if getattr(self, name) and tracker not in self.trackers:
                option = name.replace("_", "-")
                raise ValueError(f"--report.{option} needs --report.trackers {tracker}.")
        return self
