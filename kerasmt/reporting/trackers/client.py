"""What the tracking callback needs from a service."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from kerasmt.training.callbacks import TrainingResult


@dataclass(frozen=True)
class TrackedRun:
    """A run, as a tracker learns of it."""

    id: str
    name: str
    settings: Mapping[str, Any]
    log_folder: Path


class Client(Protocol):
    """A service. Building one imports its library; all but `open` runs in a background thread."""

    title: str

    def open(self, run: TrackedRun) -> bool:
        """Create or continue the tracked run. True if it is known to hold no reports yet."""

    def send(self, step: int, figures: Mapping[str, float]) -> None:
        """Add a report, by dashboard tag."""

    def store(self, prefix: Path) -> None:
        """Upload a checkpoint, if that was asked for."""

    def close(self, result: TrainingResult) -> None:
        """Send what is left, and say how the invocation ended."""
