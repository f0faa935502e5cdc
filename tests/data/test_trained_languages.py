"""A fine-tuned model claims the languages that it was last trained on, and no others."""

import pytest

from kerasmt import TokenizerConfig, UserError, Vocabulary
from kerasmt.config.data import DataConfig
from kerasmt.data.parallel.demo import demo_pairs
from kerasmt.data.parallel.prepare import prepare
from kerasmt.data.tokenization.directions import Directions

PAIRS = demo_pairs(60)
BARE = Vocabulary.learn(*zip(*PAIRS, strict=True), TokenizerConfig(vocabulary_size=400))


def grown_on_english_to_german(parent, folder):
    (folder / "pairs.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in PAIRS), "utf-8")
    config = DataConfig(train=folder / "pairs.tsv", languages=("en", "de"))
    return prepare(config, None, parent).vocabulary


def test_a_bilingual_model_forgets_its_old_pair(tmp_path):
    parent = BARE.replace(languages=("en", "fr"), directions=Directions([("en", "fr", "")]))
    child = grown_on_english_to_german(parent, tmp_path)
    assert child.towards(("en", "de")).languages == ("en", "de")
    with pytest.raises(UserError, match="was not trained for en fr"):
        child.towards(("en", "fr"))


def test_an_only_tag_takes_the_new_languages(tmp_path):
    parent = BARE.replace(tags={"ui": ("en", "fr")}, untagged=False)
    assert grown_on_english_to_german(parent, tmp_path).languages_of(None) == ("en", "de")


def test_languages_that_no_tag_has_are_refused():
    tagged = BARE.replace(tags={"de": ("en", "de"), "fr": ("en", "fr")}, untagged=False)
    assert tagged.towards(("en", "fr")).languages_of("fr") == ("en", "fr")
    with pytest.raises(UserError, match="one of: en de, en fr"):
        tagged.towards(("en", "ja"))
