import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.errors import UserError
from kerasmt.models.positions import Rotation, positions_in
from kerasmt.models.sublayers import RMSNormalization, SelfAttention, Sublayers
from kerasmt.models.transformer import Transformer
from tests.models.small import ARCHITECTURES, small_model

PAIRS = [([5, 6, 7, END], [BEGIN, 8, 9]), ([10, END], [BEGIN, 4, 5, 6]), ([9, END], [BEGIN])]


def alone(source, target):
    return {"source": np.array([source]), "target": np.array([target])}


def packed(rows, width=10):
    """Inputs with the given pairs in each row."""
    inputs = {}
    for side, name in enumerate(["source", "target"]):
        ids, segments = np.zeros((2, len(rows), width), np.int32)
        for index, row in enumerate(rows):
            tokens = [(token, n) for n, pair in enumerate(row, 1) for token in pair[side]]
            for place, (token, number) in enumerate(tokens):
                ids[index, place], segments[index, place] = token, number
        inputs |= {name: ids, f"{name}_segments": segments}
    return inputs


def gradients_of(model, inputs, training=False):
    with tf.GradientTape() as tape:
        logits = model(inputs, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(inputs["target"], logits)
        loss = tf.reduce_sum(losses * tf.cast(inputs["target_segments"] > 0, tf.float32))
    return [tf.convert_to_tensor(one) for one in tape.gradient(loss, model.trainable_weights)]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def model(request):
    return small_model(**ARCHITECTURES[request.param])


def test_packed_equals_one_pair_at_a_time(model):
    expected = np.concatenate([model(alone(*pair))[0] for pair in PAIRS])
    np.testing.assert_allclose(model(packed([PAIRS]))[0, :8], expected, atol=1e-4)


def test_packed_and_padded_rows_give_the_same_gradients(model):
    padded = gradients_of(model, packed([[pair] for pair in PAIRS] + [[]], width=5))
    for together, apart in zip(gradients_of(model, packed([PAIRS])), padded, strict=True):
        assert np.abs(apart).max() > 0
        np.testing.assert_allclose(together, apart, atol=1e-3, rtol=1e-3)


def test_without_segments_padding_is_ignored(model):
    source, target = PAIRS[0]
    padded = model(alone([*source, 0, 0], [*target, 0]))[:, :-1]
    np.testing.assert_allclose(padded, model(alone(source, target)), atol=1e-4)


def test_a_token_sees_no_later_target(model):
    first, second = (model(alone([5, END], [BEGIN, 6, last]))[0].numpy() for last in (7, 8))
    np.testing.assert_array_equal(first[:2], second[:2])
    assert np.abs(first[2] - second[2]).max() > 0.01


def test_word_order_matters(model):
    first, second = (model(alone([*words, END], [BEGIN])) for words in ([5, 6, 7], [7, 6, 5]))
    assert np.abs(first - second).max() > 0.01


def test_logits_are_hidden_states_times_the_output_matrix(model):
    inputs = packed([PAIRS])
    product = model.hidden_states(inputs).numpy() @ model.output_matrix.numpy().T
    np.testing.assert_allclose(model(inputs), product, atol=1e-5)


def test_cross_attention_stays_within_each_pair(model):
    inputs = packed([PAIRS])
    weights = model.cross_attention(inputs).numpy()[0, :8]
    own = inputs["target_segments"][0, :8, None] == inputs["source_segments"][0]
    np.testing.assert_allclose((weights * own).sum(axis=1), 1, atol=1e-5)


def test_positions_restart_with_each_segment():
    positions = positions_in(tf.constant([[1, 1, 1, 2, 2, 3]]))
    assert positions.numpy().tolist() == [[0, 1, 2, 0, 1, 0]]


def test_rotation_multiplies_by_a_complex_phase():
    heads = np.random.default_rng(0).normal(size=(1, 1, 3, 4)).astype("float32")
    turned = Rotation.at(tf.constant([[0, 1, 7]]), 4, "float32").turn(heads).numpy()
    phases = np.exp(1j * np.outer([0, 1, 7], [1, 0.01]))
    expected = (heads[..., :2] + 1j * heads[..., 2:]) * phases
    np.testing.assert_allclose(turned[..., :2] + 1j * turned[..., 2:], expected, atol=1e-5)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_each_policy_has_float32_weights_and_logits_and_survives_empty_rows(policy):
    config = ModelConfig(encoder_layers=1, decoder_layers=1, width=16, heads=2, feed_forward=16)
    model, exact = Transformer(12, 12, config, dtype=policy), Transformer(12, 12, config)
    exact.set_weights(model.get_weights())
    inputs = packed([PAIRS, [], [([5, END] * 5, [BEGIN])]])
    assert {weight.dtype for weight in model.weights} == {"float32"}
    assert model.hidden_states(inputs).dtype == model.compute_dtype
    assert model(inputs).dtype == tf.float32
    np.testing.assert_allclose(model(inputs), exact(inputs), atol=0.1)
    assert all(np.isfinite(one).all() for one in gradients_of(model, inputs, training=True))


@pytest.mark.slow
def test_xla_gives_the_same_gradients():
    model, inputs = small_model(decoder_layers=1), packed([PAIRS, []])
    compiled = tf.function(lambda x: gradients_of(model, x), jit_compile=True, autograph=False)
    for fast, plain in zip(compiled(inputs), gradients_of(model, inputs), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-3, rtol=1e-3)


def test_many_tokens_at_once_give_the_gradients_of_few_at_a_time(model):
    few = gradients_of(model, packed([PAIRS]))
    many = gradients_of(model, packed([PAIRS] * 32))  # Their projections are joined.
    for one, other in zip(few, many, strict=True):
        np.testing.assert_allclose(other / 32, one, atol=1e-4)


@pytest.mark.parametrize("options", [{"activation": "tanh"}, {"bias_initializer": "ones"}])
def test_a_projection_that_a_subclass_has_replaced_is_not_joined(options):
    class Own(SelfAttention):
        def make_dense(self, name, inputs, outputs):
            dense = keras.layers.Dense(outputs, use_bias="activation" not in options, **options)
            dense.build((None, inputs))
            return dense

    class Model(Transformer):
        sublayers = Sublayers(self_attention=Own)

    model = Model(12, 12, ModelConfig(encoder_layers=1, decoder_layers=1, width=8, heads=2))
    np.testing.assert_allclose(model(packed([PAIRS] * 8))[:1], model(packed([PAIRS])), atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("shape", [(5, 8), (2, 3, 4, 8)])
def test_rms_norm_has_the_values_and_gradients_of_that_of_keras(shape, compiled):
    random = np.random.default_rng(0)
    inputs, pull = tf.constant(random.normal(size=(2, *shape)), "float32")

    def outcome(norm):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = norm(inputs)
        return [outputs, *tape.gradient(outputs, [inputs, norm.scale], pull)]

    scale, results = random.normal(size=8), []
    for kind in (RMSNormalization, keras.layers.RMSNormalization):
        norm = kind(epsilon=0.1)
        norm.build(shape)
        norm.scale.assign(scale)
        results.append((tf.function(outcome, jit_compile=True) if compiled else outcome)(norm))
    for own, expected in zip(*results, strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-5)


def test_dropout_acts_only_in_training():
    model, inputs = small_model(dropout=0.3), packed([PAIRS])
    np.testing.assert_array_equal(model(inputs), model(inputs))
    assert np.abs(model(inputs, training=True) - model(inputs, training=True)).max() > 0.01


def test_a_new_tied_model_is_nearly_uniform():
    keras.utils.set_random_seed(0)
    model = Transformer(500, 500, ModelConfig(encoder_layers=1, decoder_layers=1))
    source, target, labels = np.random.default_rng(0).integers(4, 500, (3, 8, 16))
    logits = model({"source": source, "target": target})
    loss = np.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    assert loss == pytest.approx(math.log(500), abs=0.4)


def test_weight_paths_are_the_checkpoint_format():
    attention = ["norm/scale", "query/kernel", "key/kernel", "value/kernel", "out/kernel"]
    own = [f"self_attention/{n}" for n in [*attention, "query_norm/scale", "key_norm/scale"]]
    cross = [f"cross_attention/{name}" for name in attention]
    feed = [f"feed_forward/{name}" for name in ["norm/scale", "inner/kernel", "outer/kernel"]]
    expected = [
        "embedding/matrix",
        *(f"encoder/layer0/{name}" for name in own + feed),
        "encoder/norm/scale",
        *(f"decoder/layer{n}/{name}" for n in (0, 1) for name in own + cross + feed),
        "decoder/norm/scale",
    ]
    for model in (small_model(), small_model()):
        assert [weight.path for weight in model.weights] == [f"transformer/{n}" for n in expected]


@pytest.mark.parametrize(
    ("tying", "names"),
    [
        ("all", ["embedding"] * 3),
        ("target", ["source_embedding", "target_embedding", "target_embedding"]),
        ("none", ["source_embedding", "target_embedding", "output_embedding"]),
    ],
)
def test_tying(tying, names):
    model = small_model(tie_embeddings=tying)
    paths = [f"transformer/{name}/matrix" for name in names]
    matrices = model.source_matrix, model.target_matrix, model.output_matrix
    assert [matrix.path for matrix in matrices] == paths
    assert [w.path for w in model.weights if "embedding" in w.path] == list(dict.fromkeys(paths))


def test_unequal_vocabularies_need_their_own_embeddings():
    with pytest.raises(UserError, match="tie-embeddings"):
        Transformer(11, 13)
    config = ModelConfig(encoder_layers=1, decoder_layers=1, tie_embeddings="target")
    model = Transformer(11, 13, config)
    assert model.source_matrix.shape == (11, 128)
    assert model(alone(*PAIRS[0])).shape == (1, 3, 13)


def test_config_round_trip():
    original = Transformer(9, 12, small_model(tie_embeddings="none").config, dtype="mixed_float16")
    copy = Transformer.from_config(original.get_config())
    assert (copy.config, copy.compute_dtype) == (original.config, "float16")
    assert [(w.path, w.shape) for w in copy.weights] == [
        (w.path, w.shape) for w in original.weights
    ]


def test_keras_file_round_trip(model, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(packed([PAIRS])), model(packed([PAIRS])))
    assert [weight.path for weight in loaded.weights] == [weight.path for weight in model.weights]
