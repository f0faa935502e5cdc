"""Training speed on Multi30k beside Eole, OpenNMT-tf and Sockeye, which this installs from PyPI.

    python benchmarks/peer_speed.py MULTI30K/tok

All train a model of one size on the same pieces, with Adam and batches of 2,048 tokens. They stay
in memory and take turns, so this needs about 16 GB. OpenNMT-tf needs Python 3.11.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

from contest.environments import add_environments_option, install
from contest.multi30k import Pieces
from contest.speeds import Rounds, Speed, print_table
from contest.toolkits import TUNED_ALLOCATOR, Eole, Job, Kerasmt, OpenNmtTf, Sockeye, Toolkit

from kerasmt import TrainConfig

TARGET_RATIOS = {"tiny": 2.0, "small": 1.3}
REPORT_EVERY = {"tiny": 5, "small": 1}
WARM_STEPS = {"tiny": 15, "small": 3}
STEPS_IN_A_ROUND = {"tiny": 10, "small": 2}


def own_entries(job: Job) -> list[Toolkit]:
    """kerasmt as the peers are set up. Preset tiny also shows what its two defaults change."""
    flags = Kerasmt.like_the_peers(job)
    more = {"kerasmt": ""}
    if job.preset == "tiny":
        more["kerasmt, whole softmax"] = "--loss.sampled-share 1"
        more["kerasmt, Muon"] = "--optimizer.name muon --optimizer.learning-rate 0.03"
    return [Kerasmt(name, flags=[*flags, *one.split()]) for name, one in more.items()]


def peers(environments: Path) -> list[Toolkit]:
    eole, sockeye = install("eole", environments), install("sockeye", environments)
    return [
        Eole("Eole", eole),
        Eole("Eole, tuned allocator", eole, TUNED_ALLOCATOR),
        OpenNmtTf("OpenNMT-tf", install("opennmt", environments)),
        Sockeye("Sockeye", sockeye),
        Sockeye("Sockeye, tuned allocator", sockeye, TUNED_ALLOCATOR),
    ]


def measure(toolkits: list[Toolkit], job: Job, count: int, folder: Path) -> dict[str, Speed]:
    rounds = Rounds(WARM_STEPS[job.preset], STEPS_IN_A_ROUND[job.preset], count)
    with contextlib.ExitStack() as running:
        contestants = {
            one.name: running.enter_context(one.start(job, folder / f"{job.preset}{number}"))
            for number, one in enumerate(toolkits)
        }
        rounds.run(contestants)
    return {
        one.name: rounds.speed(contestant, one.tokens_in_a_step(job, contestant.output))
        for one, contestant in zip(toolkits, contestants.values(), strict=True)
    }


def report(preset: str, speeds: dict[str, Speed], shipped: list[str]) -> bool:
    """Print a preset's results, and say whether they meet its target."""
    fastest = max(shipped, key=lambda name: speeds[name].median)
    ratio = statistics.median(speeds["kerasmt"].over(speeds[fastest]))
    print(f"\nPreset {preset}: {ratio:.2f} times {fastest}; the target is {TARGET_RATIOS[preset]}.")
    print_table(speeds, fastest)
    return ratio >= TARGET_RATIOS[preset]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("--presets", nargs="+", choices=TARGET_RATIOS, default=list(TARGET_RATIOS))
    parser.add_argument("--rounds", type=int, default=4)
    add_environments_option(parser)
    options = parser.parse_args()
    others, met = peers(options.environments), []
    shipped = [one.name for one in others if not one.variables]
    with tempfile.TemporaryDirectory() as name:
        pieces = Pieces(options.data.resolve(), Path(name))
        for preset in options.presets:
            job = Job(pieces, preset, TrainConfig(preset=preset).model, REPORT_EVERY[preset])
            speeds = measure(own_entries(job) + others, job, options.rounds, Path(name))
            met.append(report(preset, speeds, shipped))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
