"""A starting model's vocabulary grows to fit a new corpus, and its rows follow their pieces."""

import numpy as np
import pytest

from kerasmt.config.data import DataConfig, TokenizerConfig
from kerasmt.data.parallel.demo import demo_pairs
from kerasmt.data.parallel.prepare import prepare
from kerasmt.data.tokenization.growth import carry_rows
from kerasmt.data.tokenization.tokenizer import Tokenizer
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError

PAIRS = demo_pairs(100)
TEXTS = [text for pair in PAIRS for text in pair] + ["(a) [b]"] * 9


@pytest.fixture(scope="module")
def old():
    return Tokenizer.learn(TEXTS, TokenizerConfig(vocabulary_size=400))


@pytest.fixture
def corpus(write):
    def corpus(header=""):
        rows = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
        return write(f"corpus{header[3:5]}.tsv", header + rows)

    return corpus


def rows_of(tokenizer):
    return np.random.default_rng(0).normal(size=(len(tokenizer), 8)).astype(np.float32)


def test_a_new_vocabulary_keeps_shared_rows_and_spells_the_others(old):
    new = Tokenizer.learn(["the qz thethe"] * 50 + TEXTS[:20], TokenizerConfig(vocabulary_size=400))
    rows = rows_of(old)
    before = dict(zip(old.pieces, rows, strict=True))
    after = dict(zip(new.pieces, carry_rows(rows, old, new), strict=True))
    shared = set(before) & set(after)
    assert any(old.pieces.index(piece) != new.pieces.index(piece) for piece in shared)
    for piece in shared:
        np.testing.assert_array_equal(after[piece], before[piece])
    spelling = [before[old.pieces[id_]] for id_ in old.encode(["thethe"])[0]]
    np.testing.assert_allclose(after["▁thethe"], np.mean(spelling, axis=0), atol=1e-6)


def test_new_characters_start_near_their_kind_and_apart_from_each_other(old):
    new, rows = old.with_pieces(["{", "日", "本"]), rows_of(old)
    rows[[*map(old.pieces.index, "([")]] += 100
    carried = carry_rows(rows, old, new)
    np.testing.assert_array_equal(carried[: len(old)], rows)
    assert carried[-3].min() > 50 > carried[-2:].max()
    assert np.abs(carried[-1] - carried[-2]).max() > 0.1
    assert carry_rows(rows[:, 0], old, new).shape == (len(new),)


def test_a_new_language_starts_from_those_of_its_script(old):
    old = old.with_controls(["deu_Latn", "fra_Latn", "rus_Cyrl", "<tag:news>", "<extra_id_0>"])
    rows = rows_of(old)
    rows[-5:-3] += 100
    carried = carry_rows(rows, old, old.with_controls(["bzd_Latn", "<tag:law>"]))
    np.testing.assert_allclose(carried[-2], 100, atol=10)
    np.testing.assert_array_equal(carried[-1], rows[-2])


def test_a_child_has_its_own_languages_beside_the_parents_tags(old, corpus):
    parent = Vocabulary(old, languages=("en", "de"), tags={"news": ("en", "de")})
    corpora = [{"files": corpus("en\tnl\n"), "tag": "law"}]
    data = prepare(DataConfig(corpora=corpora), parent=parent)
    assert data.vocabulary.languages == ("en", "nl")
    assert data.vocabulary.tag_languages == {"news": ("en", "de"), "law": ("en", "nl")}
    assert data.vocabulary.source.pieces == [*parent.source.pieces, "<tag:law>"]
    assert "New pieces: <tag:law>" in data.report.short()
    assert "New languages: en to nl" in data.report.short()


def test_a_corpus_that_adds_nothing_leaves_the_vocabulary_as_it_is(old, corpus):
    parent = Vocabulary(old, languages=("en", "de"))
    child = prepare(DataConfig(train=corpus()), parent=parent).vocabulary
    assert (child.fingerprint(), child.languages) == (parent.fingerprint(), ("en", "de"))


def test_a_parent_that_needs_a_tag_is_refused_a_corpus_without(old, corpus):
    parent = Vocabulary(old, tags={"de": (), "fr": ()}, untagged=False)
    with pytest.raises(UserError, match="needs a tag before each source: de, fr"):
        prepare(DataConfig(train=corpus()), parent=parent)
