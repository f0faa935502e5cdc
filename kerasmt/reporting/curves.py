"""The learning curves as a picture to keep."""

import io
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kerasmt.reporting.figures import format_figure, is_metric, title_of
from kerasmt.reporting.log_folder import CURVES, read_records
from kerasmt.runs.folder import write_atomically
from kerasmt.training.callbacks import Callback, LogEvent, StartEvent, TrainingResult

_REDRAW_SECONDS = 600
_STYLES: dict[str, dict[str, Any]] = {
    "train": {"label": "training", "color": "#1f77b4", "linewidth": 1.2},
    "valid": {"label": "validation", "color": "#e8710a", "linewidth": 1.6},
}
_NOT_DRAWN = ("step", "split", "perplexity")  # Perplexity is the loss on another scale.
_MOST_PANELS, _MOST_MARKERS, _COLUMNS = 9, 40, 3

Records = Sequence[Mapping[str, Any]]


class Curves(Callback):
    """Draws `metrics.jsonl` when the run ends, and now and then in case it is killed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._drawn_at = 0.0

    def on_start(self, event: StartEvent) -> None:
        self._drawn_at = time.monotonic()

    def on_log(self, event: LogEvent) -> None:
        if time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._draw()

    def on_end(self, result: TrainingResult) -> None:
        self._draw()

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        draw_curves(self._folder)


def draw_curves(folder: Path) -> None:
    """Draw a log folder's reports, if it has any."""
    if records := read_records(folder):
        write_atomically(folder / CURVES, _picture(records, folder.resolve().name))


def _picture(records: Records, title: str) -> bytes:
    # Importing takes half a second. pyplot is avoided: it would pick a window system.
    from matplotlib.figure import Figure

    present = dict.fromkeys(name for record in records for name in record)
    names = [name for name in present if is_metric(name) and name not in _NOT_DRAWN]
    names = [name for name in names if not name.endswith("threshold")]
    names += [name for name in ("learning_rate", "gradient_norm") if name in present]
    names = sorted(names, key=lambda name: name != "loss")[:_MOST_PANELS]
    columns = min(len(names), _COLUMNS)
    rows = math.ceil(len(names) / columns)
    width, height = 4 * columns, 3 * rows + 0.4
    figure = Figure(figsize=(width, height))
    # Fixed margins, in inches: an automatic layout draws everything twice.
    figure.subplots_adjust(
        0.7 / width, 0.55 / height, 1 - 0.2 / width, 1 - 0.75 / height, 0.22, 0.4
    )
    figure.suptitle(title, y=1 - 0.12 / height, fontweight="bold", parse_math=False)
    for number, name in enumerate(names, start=1):
        _panel(figure.add_subplot(rows, columns, number), name, records)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # A run's name may be in any script.
        figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _panel(axes: Any, name: str, records: Records) -> None:
    title = title_of(name)
    for split, style in _STYLES.items():
        own = [record for record in records if record["split"] == split and name in record]
        if not own:
            continue
        # A figure that was not finite leaves a gap.
        values = [math.nan if record[name] is None else record[name] for record in own]
        marked = len(own) == 1 or (split == "valid" and len(own) <= _MOST_MARKERS)
        axes.plot([one["step"] for one in own], values, marker="o" * marked, markersize=4, **style)
        if split == "valid":
            title += f" (last validation: {format_figure(name, values[-1])})"
    axes.set_title(title, fontsize=11, parse_math=False)
    axes.set_xlabel("step")
    axes.set_xlim(0, 1.03 * max(records[-1]["step"], 1))
    axes.ticklabel_format(axis="y", scilimits=(-2, 4), useOffset=False)
    axes.locator_params(nbins=5)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if is_metric(name):
        axes.legend(frameon=False, fontsize=9)
