"""The files of `logs/RUN`, and whose they are."""

from pathlib import Path

from kerasmt.runs.folder import set_logs_aside, write_atomically
from kerasmt.training.callbacks import StartEvent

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
