"""`metrics.jsonl`: one object of strict JSON for each report."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from kerasmt.reporting.figures import Split, finite_or_none
from kerasmt.reporting.log_folder import METRICS, is_void
from kerasmt.runs.folder import write_atomically
from kerasmt.training.callbacks import Callback, LogEvent, StartEvent, ValidationEvent


def read_records(folder: Path) -> list[dict[str, Any]]:
    """The reports in a log folder, without any line that a crash left unfinished."""
    path = folder / METRICS
    records = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return records


class MetricsFile(Callback):
    """Appends each report at once, so that a killed process loses none."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / METRICS

    def on_start(self, event: StartEvent) -> None:
        records = read_records(self._folder)
        kept = (one for one in records if not is_void(one["step"], one["split"] == "valid", event))
        write_atomically(self._path, "".join(map(_line, kept)))

    def on_log(self, event: LogEvent) -> None:
        self._append(event, "train")

    def on_validation(self, event: ValidationEvent) -> None:
        self._append(event, "valid")

    def _append(self, event: LogEvent | ValidationEvent, split: Split) -> None:
        place = {"step": int(event.step), "split": split, "epoch": int(event.epoch)}
        figures = {name: np.asarray(value).item() for name, value in event.metrics.items()}
        size = self._path.stat().st_size
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(_line(place | figures | place))  # First, whatever a metric is named.
        except OSError:
            os.truncate(self._path, size)  # Half a line would spoil the next one too.
            raise


def _line(record: dict[str, Any]) -> str:
    return json.dumps(finite_or_none(record), allow_nan=False) + "\n"
