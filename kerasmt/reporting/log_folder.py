"""The files of `logs/RUN`: whose they are, and `metrics.jsonl`, with an object for each report."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from kerasmt.reporting.figures import Split, finite_or_none
from kerasmt.runs.folder import set_logs_aside, write_atomically
from kerasmt.training.callbacks import Callback, LogEvent, StartEvent, ValidationEvent

RUN_ID, METRICS, CURVES = "run-id", "metrics.jsonl", "curves.png"
EVENTS, TRACKED = "events.out.tfevents.*.kerasmt", "sent-to-*.json"
PROJECTOR, PROJECTOR_CONFIG, PROFILES = "projector", "projector_config.pbtxt", "plugins"

# The id moves last, so that a move that was cut short is taken up again.
_OWN_FILES = (METRICS, CURVES, EVENTS, PROJECTOR_CONFIG, PROJECTOR, PROFILES, TRACKED, RUN_ID)


def claim(folder: Path, run_id: str) -> None:
    """Make `folder` this run's. Another run's logs move to `earlier-N/`; other files stay."""
    folder.mkdir(parents=True, exist_ok=True)
    id_file = folder / RUN_ID
    if id_file.exists() and id_file.read_text(encoding="utf-8").strip() == run_id:
        return
    if files := [file for pattern in _OWN_FILES for file in folder.glob(pattern)]:
        set_logs_aside(folder, files)
    write_atomically(id_file, run_id + "\n")


def is_void(step: int, of_validation: bool, start: StartEvent) -> bool:
    """Whether a report is of work that was lost, and that this invocation will do again."""
    due = start.validation_due if of_validation else start.report_due
    return step > start.step or (step == start.step and due)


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
