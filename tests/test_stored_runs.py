"""Runs that earlier releases stored must open, whole. Never regenerate `tests/stored/`."""

import json
import shutil
from pathlib import Path

import pytest

from kerasmt import Trainer, Translator, UserError, evaluate_model
from kerasmt.runs.folder import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
VERSIONS = [f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=VERSIONS)
def place(request, tmp_path):
    """A copy of a paused run and its corpus, with what its release did next in `expected.json`."""
    return shutil.copytree(STORED / request.param, tmp_path / "moved")


def expected(place):
    return json.loads((place / "expected.json").read_text(encoding="utf-8"))


def test_translates_and_scores_as_it_did(place):
    translator, wanted = Translator.load(place / "run"), expected(place)
    assert translator.translate(wanted["sources"]) == wanted["translations"]
    scores = translator.score(wanted["sources"], wanted["translations"])
    assert [one.score for one in scores] == pytest.approx(wanted["scores"], abs=1e-4)
    figures = evaluate_model(place / "run", [str(place / "pairs.tsv")], metrics=["loss"])
    assert figures["seen_in_training"] == wanted["seen_in_training"]


def test_goes_on_as_it_would_have(place):
    wanted = expected(place)
    result = Trainer.from_run(place / "run", log_dir=place / "logs").train()
    assert (result.reason, result.step) == ("limit", wanted["step"])
    assert result.totals["target_tokens"] == wanted["target_tokens"]
    assert result.train_loss == pytest.approx(wanted["train_loss"], abs=1e-3)
    losses = [one["loss"] for one in result.validations]
    assert losses == pytest.approx(wanted["validation_losses"], abs=1e-3)


def test_a_newer_format_is_refused(place):
    config = place / "run" / "config.yaml"
    config.write_text(config.read_text().replace("format_version: ", "format_version: 99"))
    with pytest.raises(UserError, match="Upgrade kerasmt"):
        Translator.load(place / "run")
