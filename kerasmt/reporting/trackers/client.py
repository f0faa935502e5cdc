"""What the tracking callback needs from a service."""

import re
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


def without_secrets(value: Any) -> Any:
    """Settings with the password and query taken out of each URL: others can read a tracker."""
    if isinstance(value, Mapping):
        return {key: without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", value)
    return value
