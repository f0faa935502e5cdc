"""A pretrained encoder gives the states that `transformers` gives, or is refused by name."""

import json

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

from kerasmt import Trainer, UserError
from kerasmt.data.tokenization.encoder_tokenizer import PretrainedEncoderTokenizer
from tests.tasks import samples
from tests.tasks.encoders import KINDS, save_encoder

ROWS = [("a dog", "animal"), ("a saw", "tool")] * 2


def start_from(encoder, folder, task="classification"):
    table = samples.write_table(folder / "train.tsv", ROWS)
    given = {"task": task, "train": table, "valid": table, "init_from": encoder, "header": False}
    return Trainer.from_config(**samples.small(folder, **given))


def states_of(encoder, folder, **inputs):
    arrays = {name: np.array(value, np.int32) for name, value in inputs.items()}
    return start_from(encoder, folder).model.body(arrays).numpy()


def assert_same_states(reference, folder):
    tokens = np.random.default_rng(0).integers(4, 50, (2, 28))
    mask = np.arange(28) < np.array([[28], [5]])
    typed = reference.config.model_type == "bert" and reference.config.type_vocab_size > 1
    types = (np.arange(28) > 2) * mask * typed
    ours = states_of(folder / "encoder", folder, tokens=tokens * mask, mask=mask, types=types)
    given = {"input_ids": tokens, "attention_mask": mask} | (
        {"token_type_ids": types} if typed else {}
    )
    with torch.no_grad():
        theirs = reference(**{name: torch.tensor(one).long() for name, one in given.items()})[0]
    np.testing.assert_allclose(ours[mask], theirs.numpy()[mask], atol=2e-5)


def edit_config(encoder, **fields):
    file = encoder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def edit_weights(encoder, change):
    file = encoder / "model.safetensors"
    weights = {name: one.clone() for name, one in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(change(weights), file)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("head", [transformers.AutoModel, transformers.AutoModelForMaskedLM])
def test_each_kind_gives_the_same_states_bare_or_under_a_head(kind, head, tmp_path):
    assert_same_states(save_encoder(tmp_path / "encoder", kind, head), tmp_path)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("bert", {"hidden_act": "relu", "layer_norm_eps": 0.1, "type_vocab_size": 1}),
        ("bert", {"hidden_act": "gelu_new", "type_vocab_size": 3}),
        ("distilbert", {"activation": "silu", "sinusoidal_pos_embds": True, "layer_norm_eps": 0.1}),
        ("roberta", {"hidden_act": "gelu_fast", "layer_norm_eps": 0.1, "type_vocab_size": 1}),
        ("xlm-roberta", {"hidden_act": "gelu_pytorch_tanh", "pad_token_id": 3}),
    ],
)
def test_the_fields_of_its_config_count(kind, fields, tmp_path):
    assert_same_states(save_encoder(tmp_path / "encoder", kind, **fields), tmp_path)


def test_the_oldest_files_spelling_and_constants_are_understood(tmp_path):
    def as_of_old(weights):
        for today, old in (("Norm.weight", "Norm.gamma"), ("Norm.bias", "Norm.beta")):
            weights = {name.replace(today, old): one for name, one in weights.items()}
        return weights | {"embeddings.position_ids": torch.arange(32)[None]}

    reference = save_encoder(tmp_path / "encoder", "bert")
    edit_weights(tmp_path / "encoder", as_of_old)
    assert_same_states(reference, tmp_path)


def test_weights_may_be_in_pytorchs_own_file_and_16_bits(tmp_path):
    reference = save_encoder(tmp_path / "encoder", "distilbert").bfloat16()
    torch.save(reference.state_dict(), tmp_path / "encoder" / "pytorch_model.bin")
    (tmp_path / "encoder" / "model.safetensors").unlink()
    assert_same_states(reference.float(), tmp_path)


def test_a_unigram_tokenizer_finds_no_special_token_in_a_text(tmp_path):
    save_encoder(tmp_path, "xlm-roberta")
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(piece, 0.0) for piece in special] + [(letter, -5.0) for letter in "ab</s>"]
    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=3))
    unigram.add_special_tokens(special)
    unigram.save(str(tmp_path / "tokenizer.json"))
    assert PretrainedEncoderTokenizer(tmp_path, nfc=False).encode(["a</s>"]) == [[4, 6, 7, 8, 9]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"position_embedding_type": "relative_key"}, 'position_embedding_type: "relative_key"'),
        ({"hidden_act": "mish"}, 'hidden_act: "mish"'),
        ({"is_decoder": True}, "is_decoder: true"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ({"quantization_config": {"bits": 8}}, "quantization_config"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ({"num_attention_heads": 3}, "3 heads"),
        ({"vocab_size": 20}, "56 tokens, and its model only 20"),
        ({"intermediate_size": 5}, r"intermediate.dense.weight as \[12, 8\].* needs \[5, 8\]"),
        ({"num_hidden_layers": 3}, "no weight encoder.layer.2"),
        ({"num_hidden_layers": 1}, "a weight encoder.layer.1"),
    ],
)
def test_what_would_give_other_states_is_refused_by_name(fields, message, tmp_path):
    save_encoder(tmp_path / "encoder", "bert")
    edit_config(tmp_path / "encoder", **fields)
    with pytest.raises(UserError, match=message):
        start_from(tmp_path / "encoder", tmp_path)


@pytest.mark.parametrize(
    ("kind", "types", "second_type"), [("bert", 2, 1), ("bert", 1, 0), ("roberta", 2, 0)]
)
def test_a_second_text_gets_a_type_that_the_encoder_has(kind, types, second_type, tmp_path):
    save_encoder(tmp_path, kind, type_vocab_size=types)
    frame = PretrainedEncoderTokenizer(tmp_path, nfc=False).frame
    assert frame == ([0], [2] * (1 + (kind == "roberta")), [2], second_type)
