"""Exports search as the original does."""

import json

import numpy as np
import pytest
import tensorflow as tf

from kerasmt import Translator, Vocabulary
from kerasmt.config.decoding import DecodingConfig
from kerasmt.data.tokenization.tokens import BEGIN, END, PAD
from kerasmt.decoding.ctranslate2_engine import CTranslate2Engine
from kerasmt.errors import UserError

_random = np.random.default_rng(0)
SOURCES = [_random.integers(4, 60, size).tolist() for size in (*range(1, 13), 20, 30)]
TARGETS = [_random.integers(4, 40, len(source)).tolist() for source in reversed(SOURCES)]


@pytest.fixture(scope="module")
def exported(export):
    folder = export("ctranslate2")
    return CTranslate2Engine(folder, Vocabulary.load(folder / "tokenizer"))


def ids_of(found):
    return [[list(hypothesis.ids) for hypothesis in hypotheses] for hypotheses in found]


@pytest.mark.parametrize("ngram", [0, 1, 3])
def test_greedy_search_is_the_same(ngram, exported, engine):
    config = DecodingConfig(beam=1, max_length_ratio=0.5, no_repeat_ngram=ngram)
    assert ids_of(exported.search(SOURCES, config, [7])) == ids_of(
        engine.search(SOURCES, config, [7])
    )


@pytest.mark.parametrize("beam", [1, 3])
def test_both_engines_continue_a_prefix_and_score_all_of_it(beam, exported, engine):
    config = DecodingConfig(beam=beam, max_length_ratio=0.5)
    prefixes = [target[: index % 4] for index, target in enumerate(TARGETS)]
    ours, theirs = (one.search(SOURCES, config, (), prefixes) for one in (engine, exported))
    assert beam > 1 or ids_of(ours) == ids_of(theirs)
    for found in (ours, theirs):
        best = [hypotheses[0] for hypotheses in found]
        assert [one.ids[: len(p)] for one, p in zip(best, prefixes, strict=True)] == prefixes
        means = [np.mean(one) for one in engine.score(SOURCES, [one.ids for one in best])]
        assert [one.score for one in best] == pytest.approx(means, abs=1e-3)


def test_neither_engine_ends_directly_after_a_prefix(exported, engine):
    config = DecodingConfig(beam=1, max_length_ratio=0.5)
    whole = [hypotheses[0] for hypotheses in ids_of(engine.search(SOURCES, config))]
    ours, theirs = (ids_of(one.search(SOURCES, config, (), whole)) for one in (engine, exported))
    assert ours == theirs != [[ids] for ids in whole]


def test_both_engines_align_alike(exported, engine):
    ours, theirs = (one.align(SOURCES, TARGETS) for one in (engine, exported))
    for source, target, own, other in zip(SOURCES, TARGETS, ours, theirs, strict=True):
        assert own.shape == (len(target), len(source))
        np.testing.assert_allclose(own, other, atol=1e-4)


@pytest.mark.parametrize("beam", [1, 2, 4])
@pytest.mark.parametrize("length_penalty", [0, 1, 2])
def test_a_sentence_does_not_depend_on_its_batch(beam, length_penalty, exported):
    config = DecodingConfig(beam=beam, length_penalty=length_penalty, max_length_ratio=0.5)
    together = ids_of(exported.search(SOURCES, config))
    assert together == [ids_of(exported.search([source], config))[0] for source in SOURCES]
    spare = [
        config.length_limit(len(source)) - len(ids)
        for source, hypotheses in zip(SOURCES, together, strict=True)
        for ids in hypotheses
    ]
    assert min(spare) == 0 < max(spare)


def test_beam_scores_count_the_end_whether_or_not_the_limit_forced_it(exported, model):
    config = DecodingConfig(beam=4, length_penalty=0.7, max_length_ratio=0.5)
    sources, kinds = SOURCES[:6], set()
    for source, hypotheses in zip(sources, exported.search(sources, config), strict=True):
        for ids, score in hypotheses:
            inputs = {"source": np.array([[*source, END]]), "target": np.array([[BEGIN, *ids]])}
            logits = model(inputs)[0].numpy()
            forced = len(ids) == config.length_limit(len(source))
            if not forced:  # Its search shares out what forbidden tokens had among the others.
                logits[:, [PAD, BEGIN]] = logits[0, END] = -np.inf
            by_token = tf.nn.log_softmax(logits).numpy()[np.arange(len(logits)), [*ids, END]]
            assert score == pytest.approx(by_token.sum() / len(by_token) ** 0.7, abs=1e-4)
            kinds.add(forced)
        assert hypotheses == sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
    assert kinds == {True, False}


def test_a_beam_wider_than_the_choices_holds_no_forbidden_token(exported, vocabulary):
    banned = [1, *range(6, len(vocabulary.target))]
    found = ids_of(exported.search(SOURCES[:3], DecodingConfig(beam=64), banned))
    for hypotheses in found:
        assert hypotheses
        assert all(ids and not set(ids) & {PAD, BEGIN, END, *banned} for ids in hypotheses)


def test_pairs_score_the_same_even_with_an_empty_side(exported, engine):
    sources, targets = [[5, 6], [], [7], []], [[8, 9, 10], [8], [], []]
    for got, expected in zip(
        exported.score(sources, targets), engine.score(sources, targets), strict=True
    ):
        assert got == pytest.approx(expected, abs=1e-4)


def test_sampling_is_refused(exported):
    with pytest.raises(UserError, match="cannot --sample"):
        exported.search(SOURCES, DecodingConfig(sample=True))


@pytest.mark.slow
def test_a_saved_model_searches_a_padded_batch_with_any_options(export, engine):
    saved = tf.saved_model.load(str(export("savedmodel")))
    options = {"beam": 3, "length_penalty": 0.6, "max_length_ratio": 0.7, "no_repeat_ngram": 2}
    source = tf.ragged.constant(SOURCES).to_tensor(PAD)
    found = saved.signatures["search"](source=source, **options)
    expected = engine.search(SOURCES, DecodingConfig(**options))
    ids = [[row[row != PAD].tolist() for row in rows] for rows in found["ids"].numpy()]
    assert ids == ids_of(expected)
    scores = [[hypothesis.score for hypothesis in hypotheses] for hypotheses in expected]
    np.testing.assert_allclose(found["scores"], scores, atol=1e-5)


def rewrite(folder, **changes):
    path = folder / "export.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: rewrite(folder, format_version=2), "format version 2.*Upgrade"),
        (lambda folder: rewrite(folder, format="keras"), "is a keras export"),
        (lambda folder: (folder / "export.json").write_text("{"), "export.json is damaged"),
        (lambda folder: (folder / "model.bin").unlink(), "cannot load.*Export the model again"),
        (lambda folder: (folder / "model.bin").write_bytes(b""), "cannot load"),
        (lambda folder: (folder / "target_vocabulary.json").write_text("["), "cannot load"),
        (lambda folder: (folder / "tokenizer/source.model").unlink(), "missing or damaged"),
    ],
)
def test_an_export_that_cannot_be_used_says_why(damage, message, export):
    folder = export("ctranslate2")
    damage(folder)
    with pytest.raises(UserError, match=message):
        Translator.load(folder)
