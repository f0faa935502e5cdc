"""A published model serves wherever a MODEL is taken."""

import os

import pytest

from kerasmt import Translator, evaluate_model
from kerasmt.errors import UserError
from tests.commands import run
from tests.models.published import SOURCES, TARGETS, Reference, build

SHORT = {"beam": 1, "max_length_ratio": 0}


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    return build("nllb", tmp_path_factory.mktemp("nllb"))


def test_one_loaded_model_serves_each_direction(nllb):
    undirected, reference = Translator.load(nllb, raw=True), Reference(nllb)
    with pytest.raises(UserError, match="--languages"):
        undirected.translate(SOURCES)
    german, french = (undirected.towards(("en", target)) for target in ("de", "fr"))
    ids = [reference.greedy(source, 10, banned=[0]) for source in SOURCES[:2]]
    expected = reference.tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert german.translate(SOURCES[:2], **SHORT) == [text.strip() for text in expected]
    assert french.score(SOURCES[:1], TARGETS[:1])[0].tokens[0] == "fra_Latn"


def test_evaluate_takes_the_direction_from_the_test_files(nllb, tmp_path):
    files = [tmp_path / "test.en", tmp_path / "test.de"]
    for file, lines in zip(files, (SOURCES, TARGETS), strict=True):
        file.write_text("\n".join(lines), "utf-8")
    scores = Translator.load(nllb, languages=("en", "de")).score(SOURCES, TARGETS)
    loss = -sum(one.log_probability for one in scores) / sum(len(one.tokens) for one in scores)
    assert evaluate_model(nllb, files, metrics=["loss"])["loss"] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "It translates from: arb_Arab"),
        ("--languages en xx", "no language xx"),
        ("--checkpoint 5", "one set of weights"),
    ],
)
def test_translate_refuses_before_tensorflow_loads(nllb, options, message):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = run("translate", nllb, *options.split(), env=environment)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert "tensorflow" not in result.stderr
