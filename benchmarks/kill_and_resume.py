"""Kill one run at random moments, and check that it ends as one that was never interrupted.

    python benchmarks/kill_and_resume.py

Each start is ended with SIGKILL: during start-up, a little after its first update, or as soon as a
new checkpoint's first file appears, which is inside a save. Dropout and accumulation are on, and
the run crosses many epochs and validations.
"""

import argparse
import collections
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kerasmt.cli.process import quieten_tensorflow
from kerasmt.data.parallel.demo import demo_pairs
from kerasmt.runs.folder import RunFolder

OPTIONS = (
    "--train pairs.tsv --hold-out 20 --preset micro --batch-tokens 256 --micro-batch-tokens 128 "
    "--save-every 7 --log-every 1 --valid-every 300"
)
STEPS_FOR_EACH_KILL = 40


def start(place: Path, name: str, steps: int) -> subprocess.Popen:
    command = [sys.executable, "-m", "kerasmt.train", *OPTIONS.split()]
    command += ["--name", name, "--max-steps", str(steps)]
    return subprocess.Popen(command, cwd=place, stderr=subprocess.PIPE, text=True)


def finish(process: subprocess.Popen) -> None:
    messages = process.communicate()[1]
    if process.returncode:
        raise SystemExit(messages)


def save_under_way(folder: RunFolder) -> bool:
    """Whether there are files of a checkpoint that is not whole."""
    whole = {folder.prefix(step).name for step in folder.steps()}
    return any(file.name.split(".")[0] not in whole for file in folder.path.glob("ckpt-*"))


def kill(process: subprocess.Popen, folder: RunFolder, chance: random.Random) -> str:
    """Kill at a random moment, and say where that turned out to be."""
    aim = chance.choices(["start-up", "training", "save"], [1, 3, 3])[0]
    if aim == "start-up":
        time.sleep(chance.uniform(0, 8))
    else:
        next((line for line in process.stderr if " loss " in line), None)
        time.sleep(chance.uniform(0.2, 0.7))
    if aim == "save":
        while not save_under_way(folder) and process.poll() is None:
            time.sleep(0.0005)
        time.sleep(chance.uniform(0, 0.01))
    process.kill()
    messages = process.communicate()[1]
    if process.returncode >= 0:
        raise SystemExit(f"The run ended by itself before it could be killed:\n{messages}")
    if aim == "start-up":
        return "in start-up"
    return "inside a save" if save_under_way(folder) else "in training"


def outcome(place: Path, name: str, steps: int) -> tuple[dict, list]:
    """The bytes of every final tensor, and every reported loss."""
    from kerasmt.models.weights import read_tensors

    folder = RunFolder(place / "checkpoints" / name)
    groups = read_tensors(folder, steps, ["weights", "average", "optimizer"])
    tensors = {
        (group, key): one.tobytes() for group in groups for key, one in groups[group].items()
    }
    lines = (place / "logs" / name / "metrics.jsonl").read_text().splitlines()
    return tensors, [(one["split"], one["step"], one["loss"]) for one in map(json.loads, lines)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    quieten_tensorflow()
    chance, steps = random.Random(options.seed), STEPS_FOR_EACH_KILL * (options.kills + 5)
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        lines = "".join(f"{source}\t{target}\n" for source, target in demo_pairs(600))
        (place / "pairs.tsv").write_text(lines, encoding="utf-8")
        finish(start(place, "whole", steps))
        folder, moments = RunFolder(place / "checkpoints" / "killed"), collections.Counter()
        for number in range(1, options.kills + 1):
            moment = kill(start(place, "killed", steps), folder, chance)
            moments[moment] += 1
            print(f"kill {number}: {moment}; checkpoints {folder.steps()}", file=sys.stderr)
        finish(start(place, "killed", steps))
        whole, killed = outcome(place, "whole", steps), outcome(place, "killed", steps)
    print(f"{options.kills} kills:", ", ".join(f"{n} {where}" for where, n in moments.items()))
    for what, one, other in zip(("tensors", "reported losses"), whole, killed, strict=True):
        print(f"{len(one):,} {what}: {'identical' if one == other else 'DIFFERENT'}")
    sys.exit(whole != killed)


if __name__ == "__main__":
    main()
