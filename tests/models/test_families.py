"""An imported model equals the same model in `transformers`."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

from kerasmt.config.decoding import DecodingConfig
from kerasmt.data.tokenization.origin import NEW
from kerasmt.data.tokenization.tokens import BEGIN, END, PAD
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.decoding.keras_engine import KerasEngine
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import load_transformer
from kerasmt.models.transformer import Transformer
from tests.models.published import KINDS, SOURCES, TARGETS, Reference, build

REAL = ("google-t5/t5-small", "google/flan-t5-small")
ODD_TEXT = [
    "Größe:  5 m² ½ ﬁn…",
    "日本語 {x} and 🙂🙂 too",
    "a\u00a0b\u200bc\td",
    "“Quoted” — dash",
]


class Both(NamedTuple):
    reference: Reference
    model: Transformer
    vocabulary: Vocabulary

    def theirs(self, ids, side="target"):
        published = getattr(self.vocabulary.origin, f"{side}_ids")
        return [published[id_] for id_ in ids]

    def pair(self, index):
        (source,) = self.vocabulary.encode_source([SOURCES[index]])
        return [*source, END], [BEGIN, *self.vocabulary.encode_target([TARGETS[index]])[0]]

    def logits(self, index):
        source, target = self.pair(index)
        return self.model({"source": np.array([source]), "target": np.array([target])})[0].numpy()


@pytest.fixture(
    scope="module", params=[*KINDS, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)]
)
def both(request, tmp_path_factory):
    if request.param in REAL:
        theirs, ours = request.param, f"hf://{request.param}"
    else:
        theirs = ours = build(request.param, tmp_path_factory.mktemp(request.param))
    folder = ModelFolder.open(ours, languages=("en", "de"))
    return Both(Reference(theirs), *load_transformer(folder))


def test_ids_are_those_of_the_reference_tokenizer(both):
    texts = [*SOURCES, *TARGETS, *ODD_TEXT]
    sources, targets = both.vocabulary.encode_source(texts), both.vocabulary.encode_target(texts)
    assert [both.theirs([*ids, END], "source") for ids in sources] == both.reference.source_ids(
        texts
    )
    assert [both.theirs([*ids, END]) for ids in targets] == both.reference.target_ids(texts)
    assert both.vocabulary.target.decode(both.vocabulary.encode_target(TARGETS)) == TARGETS


def test_text_that_reads_like_a_special_token_stays_text(both):
    text = "a </s> <pad> <s> <mask> <extra_id_0> deu_Latn __de__ >>deu<< <unused:5> b"
    for tokenizer in (both.vocabulary.source, both.vocabulary.target):
        pieces = {tokenizer.pieces[id_] for id_ in tokenizer.encode([text, ">>deu<< a"])[0]}
        assert not pieces & {"</s>", "<pad>", "<s>", *tokenizer.controls}


def test_logits_agree(both):
    published = np.array(both.vocabulary.origin.target_ids)
    for index in (0, 2):
        ours, theirs = both.logits(index), both.reference.logits(SOURCES[index], TARGETS[index])
        known = published != NEW
        np.testing.assert_allclose(ours[:, known], theirs[:, published[known]], atol=1e-4, rtol=0)
        # No row was added that takes a share of the softmax.
        normalizer = functools.partial(np.logaddexp.reduce, axis=1)
        np.testing.assert_allclose(normalizer(ours), normalizer(theirs), atol=2e-4)


def test_packed_equals_padded(both):
    pairs, inputs = [both.pair(index) for index in (2, 5)], {}
    for side, (first, second) in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
        inputs[side] = np.array([[*first, *second, PAD]])
        inputs[f"{side}_segments"] = np.array([[1] * len(first) + [2] * len(second) + [0]])
    alone = np.concatenate([both.logits(2), both.logits(5)])
    np.testing.assert_allclose(both.model(inputs)[0, :-1], alone, atol=1e-4, rtol=0)


def test_search_agrees(both):
    """Greedy output is the reference's, and a beam's cached scores are the whole model's."""
    engine, sources = KerasEngine(both.model), both.vocabulary.encode_source(SOURCES[:3])
    prefixes = [both.vocabulary.target_prefix()] * len(sources)
    greedy = DecodingConfig(beam=1, max_length_ratio=0.3)
    banned = [id_ for id_ in both.theirs([PAD, BEGIN]) if id_ != NEW]
    found = engine.search(sources, greedy, prefixes=prefixes)
    for text, source, (best,) in zip(SOURCES, sources, found, strict=False):
        most = greedy.length_limit(len(source))
        assert both.theirs(best.ids) == both.reference.greedy(text, most, banned)

    wide = DecodingConfig(beam=3, max_length_ratio=0.3)
    found = engine.search(sources[:1], wide, prefixes=prefixes[:1])[0]
    scores = engine.score(sources[:1] * len(found), [one.ids for one in found])
    assert [one.score for one in found] == pytest.approx(list(map(np.mean, scores)), abs=1e-4)
