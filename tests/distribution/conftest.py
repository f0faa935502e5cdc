import filelock
import pytest
import yaml

from kerasmt.data.parallel.demo import demo_pairs


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    """Nine updates over more than one epoch, whose rows do not divide evenly among the slices."""
    folder = tmp_path_factory.mktemp("recipe")
    lines = [f"{source}\t{target}\n" for source, target in demo_pairs(130)]
    (folder / "train.tsv").write_text("".join(lines[:120]), encoding="utf-8")
    (folder / "valid.tsv").write_text("".join(lines[120:]), encoding="utf-8")
    values = {
        "train": "train.tsv",
        "valid": "valid.tsv",
        "preset": "micro",
        "max_steps": 9,
        "valid_every": 6,
        "save_every": 2,
        "keep_last": 9,
        "batch_tokens": 352,
        "micro_batch_tokens": 128,
        "jit_compile": False,
        "model": {"dropout": 0, "width": 16, "feed_forward": 16},
        # With the usual epsilon, Adam makes a whole step of the rounding in a gradient near 0.
        "optimizer": {"name": "adamw", "options": {"epsilon": 1e-4}},
        "decoding": {"max_length_ratio": 0},
        "report": {"projector": False},
    }
    (folder / "run.yaml").write_text(yaml.safe_dump(values))
    return folder / "run.yaml"


@pytest.fixture(scope="session")
def on_one_device(recipe, suite_folder):
    """The folder of the recipe's run, trained without interruption. Do not change it."""
    from tests.distribution.runs import translate

    folder = suite_folder / "one-device"
    with filelock.FileLock(suite_folder / "one-device.lock"):
        if not folder.exists():
            translate(recipe, folder, micro_batch_tokens=None, report={"console": False}).train()
    return folder
