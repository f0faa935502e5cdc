"""A trained run of each task, made once for the whole suite. Do not change them."""

import filelock
import pytest

from kerasmt import Trainer
from tests.tasks import samples


def trained_once(suite_folder, task, write_data, **settings):
    folder = suite_folder / task
    with filelock.FileLock(suite_folder / f"{task}.lock"):
        if not folder.exists():
            folder.mkdir()
            given = samples.small(folder, task=task, preset="micro", **settings)
            Trainer.from_config(train=write_data(folder), **given).train()
    return folder / "run"


@pytest.fixture(scope="session")
def language_model(suite_folder):
    def write(folder):
        (folder / "text.txt").write_text(samples.text(), encoding="utf-8")
        return folder / "text.txt"

    settings = {"tokenizer": {"kind": "character"}, "batch_tokens": 512, "model": {"dropout": 0}}
    settings |= {"lm": {"block_size": 32, "prompt": "<b>The", "eval_batches": 8}}
    return trained_once(suite_folder, "lm", write, max_steps=200, valid_every=200, **settings)


@pytest.fixture(scope="session")
def classifier(suite_folder):
    def write(folder):
        return samples.write_table(folder / "train.tsv", [("text", "label"), *samples.labelled()])

    return trained_once(suite_folder, "classification", write, max_epochs=4, batch_tokens=256)


@pytest.fixture(scope="session")
def estimator(suite_folder):
    def write(folder):
        return samples.write_judged(folder / "train", samples.judged(600))

    return trained_once(
        suite_folder, "quality", write, max_steps=200, valid_every=100, batch_tokens=512
    )
