"""Exports of a trained run."""

import json
import sys
import zipfile

import keras
import numpy as np
import pytest

from kerasmt.api.evaluation import evaluate_model
from kerasmt.api.translator import Translator
from kerasmt.data.parallel.demo import write_demo
from kerasmt.data.parallel.overlap import source_keys
from kerasmt.data.readers import read_pairs
from kerasmt.errors import UserError
from kerasmt.export.writing import export_model
from kerasmt.metrics.text_metrics import score_texts
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import load_transformer
from tests.exports.processes import run_without

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def sources(demo):
    return [source for source, _ in demo.unseen[:100]]


@pytest.fixture(scope="module")
def original(trained_run):
    return Translator.load(trained_run)


@pytest.fixture(scope="module")
def exports(trained_run, tmp_path_factory):
    """A folder with an export of each kind. The command writes one, and Python the others."""
    folder = tmp_path_factory.mktemp("exports") / "new folder"
    options = ("--format", "ctranslate2", "--output", folder / "float32", "--length-penalty", "0.9")
    assert run_without("", "kerasmt.export", trained_run, *options) == []
    export_model(trained_run, folder / "int8", "ctranslate2", quantization="int8")
    export_model(trained_run, folder / "savedmodel", "savedmodel")
    export_model(trained_run, folder / "keras", "keras", checkpoint="latest", average=2)
    return folder


def test_float32_translates_as_the_run_does_without_tensorflow(exports, original, sources):
    arguments = ("kerasmt.translate", exports / "float32", "--beam", "1")
    lines = run_without("tensorflow keras", *arguments, lines=sources)
    assert sum(map(str.__eq__, lines, original.translate(sources, beam=1))) >= 99


@pytest.mark.parametrize(("kind", "least"), [("float32", 99), ("int8", 95)])
def test_beam_search_stays_close(kind, least, exports, original, sources):
    lines = Translator.load(exports / kind).translate(sources, length_penalty=1)
    assert score_texts(lines, original.translate(sources), ["chrf"])["chrf"] > least


def test_int8_is_much_smaller(exports):
    small, large = ((exports / kind / "model.bin").stat().st_size for kind in ("int8", "float32"))
    assert small < 0.35 * large


def test_the_example_searches_with_the_exports_defaults(exports, sources):
    lines = run_without("kerasmt tensorflow", exports / "int8" / "example.py", lines=sources[:20])
    assert lines == Translator.load(exports / "int8").translate(sources[:20])


def test_the_keras_file_has_the_chosen_weights(exports, trained_run):
    chosen = ModelFolder.open(trained_run, "latest", 2)
    loaded = keras.saving.load_model(exports / "keras" / "model.keras")
    for got, expected in zip(loaded.weights, load_transformer(chosen)[0].weights, strict=True):
        np.testing.assert_array_equal(got, expected)
    assert json.loads((exports / "keras" / "export.json").read_text())["steps"] == chosen.steps


def test_each_export_describes_itself(exports):
    for folder in exports.iterdir():
        description = json.loads((folder / "export.json").read_text())
        assert (description["format_version"], description["languages"]) == (1, ["en", "de"])
        assert folder.name in (description["format"], description["quantization"])
        assert description["decoding"]["length_penalty"] == (0.9 if folder.name == "float32" else 1)
    assert len(list(exports.iterdir())) == 4


def test_no_export_holds_training_text_its_hashes_or_the_runs_path(exports, demo, trained_run):
    content = b"".join(path.read_bytes() for path in exports.rglob("*") if path.is_file())
    with zipfile.ZipFile(exports / "keras" / "model.keras") as archive:
        content += b"".join(map(archive.read, archive.namelist()))
    pairs = list(read_pairs(demo.train))[:50]
    keys = [key.tobytes() for key in source_keys(pair.source for pair in pairs)]
    assert keys[0] in (trained_run / "seen-sources.npy").read_bytes()
    texts = [text for pair in pairs for text in (pair.source, pair.target)]
    texts += [text.replace(" ", "▁") for text in texts] + [str(trained_run)]
    assert not [one for one in (*keys, *map(str.encode, texts)) if one in content]


def test_evaluate_gives_the_tag_to_the_model(export, tmp_path):
    folder, sources = export("ctranslate2", beam=1), ["Der Hund sieht die Katze.", "Die Frau."]
    formal = Translator.load(folder).translate(sources, tag="formal")
    test = tmp_path / "test.tsv"
    test.write_text("".join(f"{s}\t{t}\n" for s, t in zip(sources, formal, strict=True)), "utf-8")
    assert evaluate_model(folder, test, tag="formal", metrics=["ter"])["ter"] == 0
    assert evaluate_model(folder, test, tag="plain", metrics=["ter"])["ter"] > 0
    with pytest.raises(UserError, match=r"needs a tag.*formal, plain"):
        evaluate_model(folder, test)


def test_what_cannot_be_exported_is_refused_and_nothing_written(
    exports, trained_run, tmp_path, monkeypatch
):
    output = tmp_path / "out"
    with pytest.raises(UserError, match="int8 needs --format ctranslate2"):
        export_model(trained_run, output, "keras", quantization="int8")
    with pytest.raises(UserError, match="an export already"):
        export_model(exports / "int8", output, "keras")
    with pytest.raises(UserError, match="not a run's folder"):
        export_model(tmp_path, output, "keras")
    with pytest.raises(UserError, match="too few to average 99"):
        export_model(trained_run, output, "keras", average=99)
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(UserError, match=r"\.\[ctranslate2\]"):
        export_model(trained_run, output, "ctranslate2")
    assert not list(tmp_path.iterdir())


def test_an_occupied_folder_is_refused_before_tensorflow(trained_run):
    arguments = (trained_run, "--format", "keras", "--output", trained_run)
    assert "replaces nothing" in run_without("tensorflow", "kerasmt.export", *arguments, status=2)
