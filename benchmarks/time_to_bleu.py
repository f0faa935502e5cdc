"""Time from launch to 39 validation BLEU on Multi30k, for kerasmt and for Eole.

    python benchmarks/time_to_bleu.py MULTI30K/tok --chart docs/images/time_to_bleu.png

Each trains preset tiny's size on its own recipe, and they take turns on the cores. kerasmt starts
from the text; Eole is given the pieces and the tuned allocator. Neither validates on the clock:
their checkpoints are scored afterwards, with a beam of 5.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import sacrebleu
import yaml
from contest.chart import Point, draw, first_to_reach
from contest.contestant import Contestant
from contest.environments import add_environments_option, install
from contest.multi30k import Pieces, corpus, lines
from contest.toolkits import TUNED_ALLOCATOR, Eole, Job, Kerasmt

from kerasmt import ModelConfig, Translator

RECIPE = Path(__file__).resolve().parents[1] / "recipes/multi30k-quick.yaml"
EOLE_RECIPE = Path(__file__).resolve().parent / "contest/eole_recipe.yaml"
BLEU, TARGET_RATIO, BEAM = 39.0, 2.5, 5
REPORT_EVERY, TURNS, CHECKPOINTS = 5, 40, 10
# Eole's default search stops early and writes too short, which costs it a point.
EOLE_SEARCH = f"-beam_size {BEAM} -ratio 1.5 -alpha 1.25"


@dataclass(frozen=True)
class Entry:
    contestant: Contestant
    steps: int
    translate: Callable[[int], list[str]]
    """The validation set, by the checkpoint of a step."""

    def curve(self, references: list[str]) -> list[Point]:
        seconds, interval = dict(self.contestant.reports), self.steps // CHECKPOINTS
        metric = sacrebleu.BLEU(tokenize="none", force=True, references=[references])
        return [
            Point(step, seconds[step], metric.corpus_score(self.translate(step), None).score)
            for step in range(interval, self.steps + 1, interval)
        ]


def divisible(steps: int) -> int:
    """A checkpoint's time is known only if its step is reported."""
    if steps % (CHECKPOINTS * REPORT_EVERY):
        raise SystemExit(f"A recipe's steps must be a multiple of {CHECKPOINTS * REPORT_EVERY}.")
    return steps


def enter_kerasmt(job: Job, folder: Path) -> Entry:
    steps = divisible(yaml.safe_load(RECIPE.read_text())["max_steps"])
    saving = f"--save-every {steps // CHECKPOINTS} --keep-last {CHECKPOINTS} --save-minutes 10000"
    toolkit = Kerasmt("kerasmt", flags=["--config", str(RECIPE), *saving.split()])
    sources = lines(corpus(job.pieces.data, "val")[0])

    def translate(step: int) -> list[str]:
        translator = Translator.load(folder / "checkpoints/run", step, raw=True)
        return translator.translate(sources, beam=BEAM)

    return Entry(toolkit.start(job, folder), steps, translate)


def enter_eole(job: Job, folder: Path, python: str) -> Entry:
    settings = yaml.safe_load(EOLE_RECIPE.read_text())
    steps = divisible(settings["training"]["train_steps"])
    settings["training"]["save_checkpoint_steps"] = steps // CHECKPOINTS

    def translate(step: int) -> list[str]:
        flags = (
            f"predict -model_path run/step_{step} -output output {EOLE_SEARCH} "
            "-batch_size 64 -self_attn_backend pytorch -compute_dtype fp32"
        )
        command = [python, "-m", "eole.bin.main", *flags.split(), "-src", job.pieces.file("val.en")]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        return job.pieces.join(lines(folder / "output"))

    toolkit = Eole("Eole", python, TUNED_ALLOCATOR, settings)
    return Entry(toolkit.start(job, folder), steps, translate)


def race(job: Job, folder: Path, eole: str) -> dict[str, list[Point]]:
    own, theirs = enter_kerasmt(job, folder / "kerasmt"), enter_eole(job, folder / "eole", eole)
    with own.contestant, theirs.contestant:
        for turn in range(1, TURNS + 1):
            print(f"Turn {turn} of {TURNS}", file=sys.stderr)
            for entry in (own, theirs):
                entry.contestant.advance(entry.steps * turn // TURNS)
        for entry in (own, theirs):
            entry.contestant.finish()
    references = lines(corpus(job.pieces.data, "val")[1])
    return {"kerasmt": own.curve(references), "Eole": theirs.curve(references)}


def report(curves: dict[str, list[Point]]) -> bool:
    """Print the curves and the result, and say whether it meets the target."""
    for name, curve in curves.items():
        for point in curve:
            print(json.dumps({"toolkit": name, **point._asdict()}))
    own, theirs = (first_to_reach(BLEU, curve) for curve in curves.values())
    if own is None:
        print(f"kerasmt did not reach {BLEU} BLEU.")
        return False
    # If Eole never got there, its whole run is a lower bound on the time that it needs.
    last = theirs or curves["Eole"][-1]
    ratio, bound = last.seconds / own.seconds, "" if theirs else "more than "
    for name, point in (("kerasmt", own), ("Eole", last)):
        print(f"{name}: {point.bleu:.1f} BLEU after {point.seconds:.0f} s.")
    print(f"That is {BLEU} BLEU {bound}{ratio:.2f} times sooner; the target is {TARGET_RATIO}.")
    return ratio >= TARGET_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("--chart", type=Path, help="where to draw BLEU against time")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs, to keep them")
    add_environments_option(parser)
    options = parser.parse_args()
    eole = install("eole", options.environments)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        job = Job(Pieces(options.data.resolve(), folder), "tiny", ModelConfig(), REPORT_EVERY)
        curves = race(job, folder, eole)
    met = report(curves)
    if options.chart:
        draw(curves, BLEU, options.chart)
    sys.exit(not met)


if __name__ == "__main__":
    main()
