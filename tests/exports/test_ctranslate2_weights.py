"""On random weights, CTranslate2 gives each token the score that the Keras model gives it."""

import typing

import ctranslate2
import keras
import numpy as np
import pytest

from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.export.ctranslate2_weights import save_weights
from kerasmt.models.transformer import Transformer

SMALL = {"encoder_layers": 2, "decoder_layers": 1, "width": 16, "heads": 2, "feed_forward": 24}
PIECES = ["<pad>", "<unk>", "<s>", "</s>", *"abcdefghijklmnopqrstuvwxyz"]


def other_choices():
    """Every value but the default of every option, so that a new one is tested unasked."""
    for name, field in ModelConfig.model_fields.items():
        values = (True, False) if field.annotation is bool else typing.get_args(field.annotation)
        yield from (
            {name: value}
            for value in values
            if value != field.default and not isinstance(value, type)
        )


ARCHITECTURES = [
    {},
    *other_choices(),
    {"heads": 1},
    {"heads": 1, "query_key_norm": False},
    {"heads": 8},
    {"encoder_layers": 1, "decoder_layers": 3},
    {"norm": "post", "positions": "sinusoidal", "query_key_norm": False, "tie_embeddings": "none"},
    {"width": 2, "heads": 1, "positions": "sinusoidal"},
    {"head_size": 6},
    {"positions": "sinusoidal", "first_position": 2, "norm_epsilon": 0.1},
    {"positions": "relative", "relative_buckets": 8, "relative_distance": 6, "head_size": 5},
]


def random_model(options):
    config = ModelConfig(**SMALL | options)
    model = Transformer(
        len(PIECES), len(PIECES) - 5 * (config.tie_embeddings in ("target", "none")), config
    )
    random = np.random.default_rng(0)
    for weight in model.trainable_variables:  # A norm's scale of ones would hide a swap.
        mean = 1.0 if weight.ndim == 1 else 0.0
        weight.assign(random.normal(mean, 0.3, weight.shape))
    return model


def load(model, folder, quantization="float32"):
    save_weights(model, PIECES, PIECES[: model.target_vocabulary_size], folder, quantization)
    return ctranslate2.Translator(str(folder), intra_threads=1)


def token_scores(model, source, labels):
    """The model's log-probability of each of the pieces `labels`."""
    source, labels = ([PIECES.index(piece) for piece in side] for side in (source, labels))
    target = np.array([[BEGIN, *labels[:-1]]])
    segments = np.ones_like(target)  # A random model may well choose the padding token.
    logits = model(
        {"source": np.array([[*source, END]]), "target": target, "target_segments": segments}
    )
    return keras.ops.log_softmax(logits[0]).numpy()[np.arange(len(labels)), labels]


@pytest.mark.parametrize("options", ARCHITECTURES, ids=str)
def test_the_same_scores_in_a_full_pass_and_in_a_search(options, tmp_path):
    model = random_model(options)
    exported = load(model, tmp_path)
    sources, targets = [list("quickbrownfox"), list("dog")], [list("hen"), list("abcdefgh")]
    scored = exported.score_batch(sources, targets)
    for source, target, result in zip(sources, targets, scored, strict=True):
        expected = token_scores(model, source, [*target, "</s>"])
        assert result.log_probs == pytest.approx(expected, abs=1e-4)

    # A search takes another path, through the cache.
    found = exported.translate_batch(
        sources,
        beam_size=3,
        length_penalty=0,
        min_decoding_length=0,
        max_decoding_length=6,
        return_scores=True,
        return_end_token=True,
    )
    for source, result in zip(sources, found, strict=True):
        expected = token_scores(model, source, result.hypotheses[0]).sum()
        assert result.scores[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("positions", ["rotary", "sinusoidal", "marian", "relative"])
def test_long_sequences_keep_their_positions(positions, tmp_path):
    model = random_model({"positions": positions})
    source, target = list("abcdefghij" * 60), list("klmno" * 110)
    [result] = load(model, tmp_path).score_batch([source], [target], max_input_length=0)
    expected = token_scores(model, source, [*target, "</s>"])
    assert result.log_probs == pytest.approx(expected, abs=5e-3)
