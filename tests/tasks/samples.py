"""Small data for each task, made from the demo's grammar, and runs that train on it in seconds."""

import os
import random
import signal

import numpy as np
import pytest

from kerasmt import Trainer
from kerasmt.data.parallel.demo import demo_pairs
from kerasmt.models.weights import read_tensors
from kerasmt.runs.folder import RunFolder
from tests.training.toys import At

JUNK = ("Quatsch", "Unsinn")


def text(lines=400):
    return "".join(f"{source}\n" for source, _ in demo_pairs(lines))


def labelled(count=300):
    """The label is the language."""
    return [
        (pair[number % 2], ("English", "German")[number % 2])
        for number, pair in enumerate(demo_pairs(count))
    ]


def write_table(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def judged(count=300):
    """Lines by file suffix. A junk word is BAD, and so is the last gap if the last word is gone."""
    chance, files = random.Random(0), {}
    for source, target in demo_pairs(count):
        words, rate = target.split(), chance.choice([0, 0.2, 0.5])
        lacks_end = chance.random() < 0.3
        words = [chance.choice(JUNK) if chance.random() < rate else one for one in words[:-1]] + (
            [] if lacks_end else words[-1:]
        )
        tags = [tag for word in words for tag in ("OK", "BAD" if word in JUNK else "OK")]
        row = {
            "src": source,
            "mt": " ".join(words),
            "tags": " ".join([*tags, "BAD" if lacks_end else "OK"]),
            "source_tags": " ".join("BAD" if "o" in word else "OK" for word in source.split()),
            "hter": f"{tags.count('BAD') / len(words):.4f}",
        }
        for suffix, line in row.items():
            files.setdefault(suffix, []).append(line)
    return files


def write_judged(stem, files):
    for suffix, lines in files.items():
        stem.with_name(f"{stem.name}.{suffix}").write_text("\n".join(lines) + "\n", "utf-8")
    return stem


def small(folder, **settings):
    """The settings of a quick run in `folder`."""
    return {
        "name": "run",
        "checkpoint_dir": folder,
        "log_dir": folder / "logs",
        "jit_compile": False,
        "report": {"console": False, "projector": False},
    } | settings


def stored_tensors(folder, step):
    groups = read_tensors(RunFolder(folder / "run"), step, ["weights", "average", "optimizer"])
    return {(group, name): one for group, arrays in groups.items() for name, one in arrays.items()}


def assert_resumes_exactly(folder, pause_at, **settings):
    """A run that a signal stops and a new trainer takes up ends as an uninterrupted one does."""
    whole = Trainer.from_config(**small(folder / "whole", **settings)).train()
    interrupt = At(pause_at, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        Trainer.from_config(**small(folder / "parts", **settings), callbacks=[interrupt]).train()
    assert RunFolder(folder / "parts" / "run").steps()[-1] == pause_at < whole.step
    parts = Trainer.from_config(**small(folder / "parts", **settings)).train(resume=True)
    np.testing.assert_equal(parts.validations, whole.validations)
    np.testing.assert_equal(
        *(stored_tensors(folder / one, whole.step) for one in ("parts", "whole"))
    )
