"""Each export's own example, in a fresh process, translates as kerasmt does."""

import unicodedata

import pytest

from kerasmt.config.decoding import DecodingConfig
from kerasmt.text.raw import RawTranslator
from tests.exports.processes import run_without

LINES = [
    "Der große Hund hört die Vögel.",
    unicodedata.normalize("NFD", "Der große Hund hört die Vögel."),
    "",
    "  Die Katze  </s> <tag:formal> 猫\r",
    "Ja",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "absent", "decoding"),
    [
        ("ctranslate2", "kerasmt tensorflow keras", {"beam": 1, "no_repeat_ngram": 2}),
        ("savedmodel", "kerasmt", {"beam": 3, "length_penalty": 1.5, "no_repeat_ngram": 2}),
        ("keras", "ctranslate2", {"beam": 1}),
    ],
)
def test_an_example_translates_as_kerasmt_does(
    format, absent, decoding, export, engine, vocabulary
):
    decoding = {"max_length_ratio": 0.3, **decoding}
    translator, config = RawTranslator(engine, vocabulary), DecodingConfig(**decoding)
    expected = translator.translate(LINES, config, "plain")
    assert expected != translator.translate(LINES, config, "formal")
    assert len(set(expected)) == len(LINES) - 1

    example = export(format, **decoding) / "example.py"
    assert run_without(absent, example, "--tag", "plain", lines=LINES) == expected


def test_an_example_asks_for_a_tag_if_the_model_needs_one(export):
    example = export("ctranslate2") / "example.py"
    assert "--tag {formal,plain}" in run_without("kerasmt", example, lines=LINES, status=2)
