"""A fine-tuned run, exported for transformers, and what its card says."""

import contextlib
import html
import re

import pytest
import yaml

from kerasmt import Trainer, Translator, export_model
from kerasmt.data.tokenization.encoder_tokenizer import OwnEncoderTokenizer
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.models.folder import ModelFolder
from kerasmt.runs.folder import RunFolder
from tests.models.published import SOURCES, TARGETS, build
from tests.tasks.samples import small

pytestmark = pytest.mark.slow
CORPUS, TAG = "<img src=x> `a` *b*.tsv", "<b>```"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("secret-folder")
    rows = [
        f"{source} {{x}}\t{target} {{x}}\n" for source, target in zip(SOURCES, TARGETS, strict=True)
    ]
    (place / CORPUS).write_text("".join(rows), encoding="utf-8")
    corpus = {"files": [place / CORPUS], "tag": TAG, "header": False}
    settings = {"init_from": build("nllb", place / "parent"), "languages": ("en", "eu")}
    settings |= {"corpora": [corpus], "max_steps": 2, "best_metric": "loss", "batch_tokens": 256}
    settings |= {"hold_out": 1}
    Trainer.from_config(**small(place, **settings)).train()
    export_model(place / "run", place / "out", "transformers", beam=1, no_repeat_ngram=2)
    return place


@pytest.fixture(scope="module")
def card(place):
    return (place / "out" / "README.md").read_text(encoding="utf-8")


def test_it_names_the_parent_the_licence_the_data_and_the_scores(card, place):
    head = yaml.safe_load(card.split("---\n")[1])
    assert (head["license"], head["language"]) == ("cc-by-4.0", ["en", "eu"])
    cells = [html.unescape(cell) for cell in re.findall("<td>(.*?)</td>", card)]
    assert {"parent", CORPUS, TAG} <= set(cells)
    validations = RunFolder(place / "run").read_state(2)["validations"]
    losses = {one["step"]: f"{one['loss']:.2f}" for one in validations}
    [best] = ModelFolder.open(place / "run").steps
    assert {losses[0], losses[best]} <= set(cells)


def test_users_text_stays_text_and_no_folder_is_named(card, place):
    prose = re.sub(r"(?ms)^```python$.*?^```$", "", card)
    assert not re.search("<img|<b>|`", prose)
    for file in (place / "out").iterdir():
        assert b"secret-folder" not in file.read_bytes()


def test_its_code_gives_our_greedy_translation(card, place, capsys):
    [code] = re.findall(r"(?ms)^```python$(.*?)^```$", card)
    with contextlib.chdir(place / "out"):
        exec(code.replace("(**inputs", "(max_new_tokens=10, **inputs"), {})
    options = {"beam": 1, "no_repeat_ngram": 2, "max_length_ratio": 0}
    ours = Translator.load(place / "run", raw=True).translate(
        ["A sentence to translate."], **options
    )
    assert capsys.readouterr().out.split() == ours[0].split()


def test_a_quality_estimator_frames_a_pair_as_the_run_was_trained(place):
    vocabulary = ModelFolder.open(place / "run").vocabulary
    frame = OwnEncoderTokenizer(vocabulary, "translator", nfc=False).frame
    assert [vocabulary.source.pieces[id_] for id_ in frame.before] == ["eng_Latn", f"<tag:{TAG}>"]
    assert frame.between == [END, BEGIN, vocabulary.target.pieces.index("eus_Latn")]
