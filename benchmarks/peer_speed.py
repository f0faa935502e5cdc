"""Training speed on Multi30k beside Eole, OpenNMT-tf and Sockeye, which this installs from PyPI.

    python benchmarks/peer_speed.py MULTI30K/tok

All train a model of one size on the same pieces, with Adam and batches of 2,048 tokens. They stay
in memory and take turns, so this needs about 16 GB. OpenNMT-tf needs Python 3.11.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from contest.environments import add_environments_option, install
from contest.multi30k import Pieces
from contest.speeds import Speed, print_table
from contest.toolkits import (
    PRESETS,
    TUNED_ALLOCATOR,
    Eole,
    Job,
    Kerasmt,
    OpenNmtTf,
    Sockeye,
    Toolkit,
    measure,
)

from kerasmt.distributed.processor import has_bfloat16

# Against the fastest peer as shipped, and at its best. They are meant for a CPU with BF16.
TARGET_RATIOS = {"tiny": (2.2, 1.4), "small": (1.6, 1.15)}


def own_entries(job: Job) -> list[Toolkit]:
    """kerasmt as the peers are set up, and with its default optimizer."""
    flags = Kerasmt.like_the_peers(job)
    muon = ["--optimizer.name", "muon", "--optimizer.learning-rate", "0.01"]
    return [Kerasmt("kerasmt", flags=flags), Kerasmt("kerasmt, Muon", flags=flags + muon)]


def peers(environments: Path) -> list[Toolkit]:
    eole, sockeye = install("eole", environments), install("sockeye", environments)
    in_bfloat16 = [
        Eole(
            "Eole, tuned, bfloat16", eole, TUNED_ALLOCATOR, {"training": {"compute_dtype": "bf16"}}
        ),
        Sockeye("Sockeye, tuned, bfloat16", sockeye, TUNED_ALLOCATOR, ["--dtype", "bfloat16"]),
    ]
    return [
        Eole("Eole", eole),
        Eole("Eole, tuned", eole, TUNED_ALLOCATOR),
        OpenNmtTf("OpenNMT-tf", install("opennmt", environments)),
        Sockeye("Sockeye", sockeye),
        Sockeye("Sockeye, tuned", sockeye, TUNED_ALLOCATOR),
        *(in_bfloat16 if has_bfloat16() else []),
    ]


def report(preset: str, speeds: dict[str, Speed], others: list[Toolkit]) -> bool:
    """Print a preset's results, and say whether they meet its targets."""
    groups = [one for one in others if not one.variables], others
    fastest = [max(group, key=lambda one: speeds[one.name].median).name for group in groups]
    met = True
    for name, target in zip(fastest, TARGET_RATIOS[preset], strict=True):
        ratio = statistics.median(speeds["kerasmt"].over(speeds[name]))
        print(f"Preset {preset}: {ratio:.2f} times {name}; the target is {target}.")
        met &= ratio >= target
    print_table(speeds, fastest[0])
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rounds", type=int, default=4)
    add_environments_option(parser)
    options = parser.parse_args()
    others, met = peers(options.environments), []
    with tempfile.TemporaryDirectory() as name:
        pieces = Pieces(options.data.resolve(), Path(name))
        for preset in options.presets:
            job = Job.of(pieces, preset)
            speeds = measure(own_entries(job) + others, job, options.rounds)
            met.append(report(preset, speeds, others))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
