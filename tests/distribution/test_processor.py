"""XLA's flags, and the precision that they make fastest on a CPU."""

import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from kerasmt.cli.process import compile_quickly
from kerasmt.distributed import processor
from kerasmt.distributed.processor import KNOWN_RELEASES, ONEDNN, QUICK_COMPILING
from kerasmt.models.weights import read_tensors
from kerasmt.runs.folder import RunFolder
from kerasmt.tasks.settings import resolve_config
from tests.commands import run

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def with_bfloat16(monkeypatch):
    monkeypatch.setattr(processor, "has_bfloat16", lambda: True)
    monkeypatch.delenv("XLA_FLAGS")
    compile_quickly()


def test_this_release_of_tensorflow_is_given_the_flags():
    assert tf.__version__.startswith(KNOWN_RELEASES), "Try the flags on it, and add it."


def test_an_unknown_release_is_given_none(monkeypatch):
    monkeypatch.setattr(processor, "version", lambda _: "2.220.0")
    assert processor.xla_flags() == ""


def test_a_users_own_flags_stand_and_keep_float32(with_bfloat16, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=here")
    compile_quickly()
    assert os.environ["XLA_FLAGS"] == "--xla_dump_to=here"
    assert resolve_config(None, {"name": "new"}).cpu_precision == "float32"


def test_a_new_run_takes_bfloat16_and_a_stored_one_keeps_its_own(with_bfloat16, tmp_path):
    place = shutil.copytree(STORED, tmp_path / "stored")
    given = {"preset": "micro", "checkpoint_dir": place}
    assert resolve_config(None, given | {"name": "new"}).cpu_precision == "bfloat16"
    assert resolve_config(None, given | {"name": "run"}).cpu_precision == "float32"
    assert resolve_config(None, given | {"jit_compile": False}).cpu_precision == "float32"


@pytest.mark.slow
def test_xla_takes_the_flags_and_resuming_with_them_is_exact(tmp_path):
    environment = os.environ | {"XLA_FLAGS": f"{QUICK_COMPILING} {ONEDNN}"}
    options = [
        "--preset",
        "micro",
        "--schedule.steps",
        "12",
        "--validation.metrics",
        "chrf",
        "--max-steps",
    ]
    for name, steps in (("whole", 12), ("parts", 5), ("parts", 12)):
        result = run("train", "--name", name, *options, steps, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr
        assert ("in bfloat16" in result.stderr) == processor.has_bfloat16()
    whole, parts = (
        read_tensors(RunFolder(tmp_path / "checkpoints" / name), 12, ["weights"])["weights"]
        for name in ("whole", "parts")
    )
    assert all((whole[name] == parts[name]).all() for name in whole)
