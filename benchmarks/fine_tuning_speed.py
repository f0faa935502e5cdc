"""Real target tokens a second and peak memory of fine-tuning T5-small, beside `transformers`.

    python benchmarks/fine_tuning_speed.py GODOT/train.po

kerasmt runs its own command with its defaults. Both train in float32 on the same pairs, with as
many real target tokens in an update. It needs `torch` and `transformers`, as the tests do.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path

from contest.contestant import Contestant
from contest.speeds import Rounds, print_table
from contest.toolkits import TUNED_ALLOCATOR, Kerasmt

from kerasmt.data.parallel.prepare import prepare
from kerasmt.models.folder import ModelFolder
from kerasmt.tasks.settings import resolve_config

MODEL, PREFIX, LANGUAGES = "google-t5/t5-small", "translate English to German: ", ("en", "de")
PEER = Path(__file__).resolve().parent / "contest/transformers_t5.py"
TARGET_RATIO = 1.5


def write_pairs(corpus: Path, file: Path) -> float:
    """Save the pairs that kerasmt trains on. Returns the real target tokens in its mean update."""
    given = {"init_from": f"hf://{MODEL}", "languages": LANGUAGES, "train": corpus}
    config = resolve_config(None, given | {"checkpoint_dir": file.parent})
    data = prepare(config, parent=ModelFolder.open(config.init_from).vocabulary)
    batches, vocabulary, pairs = list(data.train_loader(config.seed)), data.vocabulary, []
    skipped = len(vocabulary.source_prefix())
    for inputs, labels, _ in batches:
        for row, segments in enumerate(inputs["target_segments"]):
            for segment in range(1, segments.max() + 1):
                source = inputs["source"][row][inputs["source_segments"][row] == segment]
                target = labels[row][segments == segment]
                pairs.append(vocabulary.target.decode([source[skipped:], target]))
    file.write_text(json.dumps(pairs))
    return statistics.fmean(weights.sum() for _, _, weights in batches)


def start_kerasmt(corpus: Path, folder: Path) -> Contestant:
    flags = f"--init-from hf://{MODEL} --precision float32 --log-every 1 --no-validate-first"
    data = ["--train", str(corpus), "--languages", *LANGUAGES]
    command = [sys.executable, "-m", "kerasmt.train", *flags.split(), *data]
    return Contestant(command, folder, Kerasmt.progress, {})


def start_peer(pairs: Path, tokens: float, variables: dict[str, str]) -> Contestant:
    command = [sys.executable, "-P", str(PEER), MODEL, str(pairs), PREFIX, str(tokens), "1"]
    return Contestant(command, pairs.parent, r"step (\d+)", variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=lambda name: Path(name).resolve(), help="English to German")
    parser.add_argument("--warm-steps", type=int, default=10, help="enough to meet every shape")
    parser.add_argument("--steps", type=int, default=5, help="in a round")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    rounds = Rounds(options.warm_steps, options.steps, options.rounds)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        pairs = Path(name, "pairs.json")
        tokens = write_pairs(options.corpus, pairs)
        contestants = {
            "kerasmt": start_kerasmt(options.corpus, pairs.parent),
            "transformers": start_peer(pairs, tokens, {}),
            "transformers, tuned allocator": start_peer(pairs, tokens, TUNED_ALLOCATOR),
        }
        for contestant in contestants.values():
            running.enter_context(contestant)
        rounds.run(contestants)
    speeds = {name: rounds.speed(one, tokens) for name, one in contestants.items()}
    ours, theirs = speeds["kerasmt"], speeds["transformers"]
    ratio = statistics.median(ours.over(theirs))
    print(f"{ratio:.2f} times transformers; the target is {TARGET_RATIO}, with no more memory.")
    print_table(speeds, "transformers")
    sys.exit(ratio < TARGET_RATIO or ours.peak_gigabytes > theirs.peak_gigabytes)


if __name__ == "__main__":
    main()
