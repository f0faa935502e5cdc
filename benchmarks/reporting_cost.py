"""What share of a run's time went into reporting. Exits with 1 if it is 2% or more.

    python benchmarks/reporting_cost.py checkpoints/RUN

The trainer times every callback and keeps the total in its checkpoints. The share is of the time
that is left without reporting, validations and saves. The closing picture is drawn after the last
save, so it is drawn again here, timed, and added.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from kerasmt.reporting.curves import draw_curves
from kerasmt.reporting.log_folder import METRICS
from kerasmt.runs.folder import RunFolder

TARGET = 0.02


def seconds_to_draw(log_folder: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(log_folder / METRICS, scratch)
        began = time.monotonic()
        draw_curves(Path(scratch))
        return time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="a run's folder, checkpoints/RUN")
    parser.add_argument("--log-dir", type=Path, default=Path("logs"))
    arguments = parser.parse_args()

    folder = RunFolder(arguments.run)
    state = folder.read_state(*folder.choose("latest"))
    totals = state["totals"]
    aside = sum(totals.get(f"{part}_seconds", 0) for part in ("reporting", "validation", "saving"))
    training = state["elapsed_seconds"] - aside
    drawing = seconds_to_draw(arguments.log_dir / arguments.run.name)
    share = (totals["reporting_seconds"] + drawing) / training
    print(f"{state['step']:,} steps and {len(state['validations'])} validations")
    print(f"training           {training:8.1f} s")
    print(f"reporting          {totals['reporting_seconds']:8.1f} s")
    print(f"closing picture    {drawing:8.1f} s")
    print(f"share              {share:8.2%}   (target: under {TARGET:.0%})")
    return int(share >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
