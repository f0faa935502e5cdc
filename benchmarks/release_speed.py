"""Training speed, start-up and memory beside an earlier release, each with its own defaults.

    git worktree add ../earlier 66a019f
    python benchmarks/release_speed.py MULTI30K/tok ../earlier

Both run in this environment, start from raw text, and take turns on the cores. The first step's
time is the median of several launches. The targets are those against 66a019f.
"""

import argparse
import compileall
import dataclasses
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from contest.multi30k import Pieces
from contest.speeds import Speed, print_table
from contest.toolkits import BATCH_TOKENS, PRESETS, Job, Kerasmt, measure

from kerasmt.distributed.processor import has_bfloat16

TARGET_RATIOS = {"tiny": 1.35, "small": 1.55} if has_bfloat16() else {"tiny": 1.1, "small": 1.1}
MOST_START_UP, MOST_MEMORY = 0.6, 0.75


def launches(toolkits: Sequence[Kerasmt], job: Job, count: int) -> dict[str, list[float]]:
    """Each toolkit's seconds from launch to the first step."""
    seconds: dict[str, list[float]] = {toolkit.name: [] for toolkit in toolkits}
    job = dataclasses.replace(job, report_every=1)
    for number in range(count):
        for toolkit in toolkits[:: -1 if number % 2 else 1]:
            folder = job.pieces.folder / f"{job.preset}-{toolkit.name}-{number}"
            with toolkit.start(job, folder) as contestant:
                contestant.advance(1)
            seconds[toolkit.name].append(contestant.reports[0].seconds)
    return seconds


def compare(toolkits: Sequence[Kerasmt], job: Job, rounds: int, starts: int) -> dict[str, Speed]:
    seconds = launches(toolkits, job, starts)
    return {
        name: dataclasses.replace(speed, first_step_seconds=statistics.median(seconds[name]))
        for name, speed in measure(toolkits, job, rounds).items()
    }


def report(preset: str, speeds: dict[str, Speed]) -> bool:
    """Print a preset's results, and say whether they meet its targets."""
    now, earlier = speeds["now"], speeds["earlier"]
    ratio = statistics.median(now.over(earlier))
    start_up = now.first_step_seconds / earlier.first_step_seconds
    memory = now.peak_gigabytes / earlier.peak_gigabytes
    print(f"\nPreset {preset}: speed {ratio:.2f}, start-up {start_up:.2f}, memory {memory:.2f}.")
    print_table(speeds, "earlier")
    is_lean = start_up <= MOST_START_UP and (preset != "tiny" or memory <= MOST_MEMORY)
    return is_lean and ratio >= TARGET_RATIOS[preset]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("earlier", type=Path, help="a checkout of that release")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--starts", type=int, default=5)
    options = parser.parse_args()
    checkouts = {"now": Path(__file__).resolve().parents[1], "earlier": options.earlier.resolve()}
    for checkout in checkouts.values():  # As pip does when it installs a package.
        compileall.compile_dir(checkout / "kerasmt", quiet=1)
    met = []
    with tempfile.TemporaryDirectory() as name:
        pieces = Pieces(options.data.resolve(), Path(name))
        for preset in options.presets:
            flags = f"--preset {preset} --max-epochs 1 --batch-tokens {BATCH_TOKENS}".split()
            flags += ["--tokenizer.vocabulary-size", "8000"]
            toolkits = [
                Kerasmt(name, variables={"PYTHONPATH": str(checkout)}, flags=flags)
                for name, checkout in checkouts.items()
            ]
            speeds = compare(toolkits, Job.of(pieces, preset), options.rounds, options.starts)
            met.append(report(preset, speeds))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
