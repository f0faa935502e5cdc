"""Training speed, start-up and memory beside an earlier release, each with its own defaults.

    git worktree add ../earlier 66a019f
    python benchmarks/release_speed.py MULTI30K/tok ../earlier

Both run in this environment, start from raw text, and take turns on the cores. The targets are
those against 66a019f.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from contest.multi30k import Pieces
from contest.speeds import Speed, print_table
from contest.toolkits import BATCH_TOKENS, PRESETS, Job, Kerasmt, measure

from kerasmt.distributed.processor import has_bfloat16

TARGET_RATIOS = {"tiny": 1.35, "small": 1.55} if has_bfloat16() else {"tiny": 1.1, "small": 1.1}
MOST_START_UP, MOST_MEMORY = 0.6, 0.75


def report(preset: str, speeds: dict[str, Speed]) -> bool:
    """Print a preset's results, and say whether they meet its targets."""
    now, earlier = speeds["now"], speeds["earlier"]
    ratio = statistics.median(now.over(earlier))
    start_up = now.first_step_seconds / earlier.first_step_seconds
    memory = now.peak_gigabytes / earlier.peak_gigabytes
    print(f"\nPreset {preset}: speed {ratio:.2f}, start-up {start_up:.2f}, memory {memory:.2f}.")
    print_table(speeds, "earlier")
    is_lean = preset != "tiny" or (start_up <= MOST_START_UP and memory <= MOST_MEMORY)
    return is_lean and ratio >= TARGET_RATIOS[preset]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("earlier", type=Path, help="a checkout of that release")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    checkouts = {"now": Path(__file__).resolve().parents[1], "earlier": options.earlier.resolve()}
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
            met.append(report(preset, measure(toolkits, Job.of(pieces, preset), options.rounds)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
