"""The language model's training speed beside a plain PyTorch GPT of the same size.

    python benchmarks/language_model_speed.py TINY_SHAKESPEARE.txt

The size and the batch are those of recipes/shakespeare.yaml. Both read the same character ids, and
use AdamW and clipping. Two more rows add kerasmt's defaults. PyTorch is installed into an
environment of its own.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from contest.contestant import Contestant
from contest.environments import add_environments_option, install
from contest.speeds import Rounds, print_table
from contest.toolkits import TUNED_ALLOCATOR, Kerasmt

RECIPE = Path(__file__).resolve().parents[1] / "recipes/shakespeare.yaml"
PLAIN_GPT = Path(__file__).resolve().parent / "contest/plain_gpt.py"
TARGET_RATIO, STEPS_IN_A_ROUND = 1.0, 50
# Rotary positions, the query/key norm and the moving average are work that the plain GPT is spared.
AS_PLAIN = "--model.positions sinusoidal --model.no-query-key-norm --average-decay none"


def start_kerasmt(flags: str, folder: Path) -> Contestant:
    flags += f" --train ids.npy --log-every {STEPS_IN_A_ROUND} --no-validate-first"
    flags += " --valid-every 100000"
    command = [sys.executable, "-m", "kerasmt.train", "--config", str(RECIPE), *flags.split()]
    return Contestant(command, folder, Kerasmt.progress, {})


def start_pytorch(python: str, recipe: dict, folder: Path, variables: dict) -> Contestant:
    sizes = [recipe["model"][name] for name in ("decoder_layers", "width", "heads", "feed_forward")]
    block = recipe["lm"]["block_size"]
    numbers = [*sizes, block, recipe["batch_tokens"] // block, STEPS_IN_A_ROUND]
    command = [python, "-P", str(PLAIN_GPT), "ids.npy", *map(str, numbers)]
    return Contestant(command, folder, r"step (\d+)", variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    add_environments_option(parser)
    options = parser.parse_args()
    python, recipe = install("torch", options.environments), yaml.safe_load(RECIPE.read_text())
    rounds = Rounds(STEPS_IN_A_ROUND, STEPS_IN_A_ROUND, options.rounds)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder, characters = Path(name), list(options.text.read_text("utf-8"))
        np.save(folder / "ids.npy", np.unique(characters, return_inverse=True)[1])
        contestants = {
            "kerasmt": start_kerasmt(f"--name plain --optimizer.name adamw {AS_PLAIN}", folder),
            "kerasmt, own layers": start_kerasmt("--name adamw --optimizer.name adamw", folder),
            "kerasmt, own layers and Muon": start_kerasmt("--name muon", folder),
            "PyTorch": start_pytorch(python, recipe, folder, {}),
            "PyTorch, tuned allocator": start_pytorch(python, recipe, folder, TUNED_ALLOCATOR),
        }
        for contestant in contestants.values():
            running.enter_context(contestant)
        rounds.run(contestants)
    speeds = {name: rounds.speed(one, recipe["batch_tokens"]) for name, one in contestants.items()}
    ratio = statistics.median(speeds["kerasmt, own layers and Muon"].over(speeds["PyTorch"]))
    print(f"The default is {ratio:.2f} times PyTorch; the target is {TARGET_RATIO}.")
    print_table(speeds, "PyTorch")
    sys.exit(ratio < TARGET_RATIO)


if __name__ == "__main__":
    main()
