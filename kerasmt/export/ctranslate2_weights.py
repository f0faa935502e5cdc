"""A `Transformer`'s weights in CTranslate2's layout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from ctranslate2 import specs

from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.tokens import BEGIN, END, UNKNOWN
from kerasmt.errors import UserError
from kerasmt.models.positions import ROTARY_BASE
from kerasmt.models.stack import Stack
from kerasmt.models.sublayers import CrossAttention, FeedForward, SelfAttention
from kerasmt.models.transformer import Transformer

_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "swish": specs.Activation.SWISH,
}


def save_weights(
    model: Transformer,
    source_pieces: Sequence[str],
    target_pieces: Sequence[str],
    folder: Path,
    quantization: str = "float32",
) -> None:
    """Write the files that `ctranslate2.Translator` loads. The pieces are listed by id."""
    config = model.config
    _check_architecture(config)
    options = {
        "num_heads": config.heads,
        "pre_norm": config.norm == "pre",
        "activation": _ACTIVATIONS[config.activation],
        "rms_norm": True,
        "rotary_dim": config.head_width if config.positions == "rotary" else None,
        "rotary_interleave": False,
        "rotary_base": ROTARY_BASE,
        "qk_norm": config.query_key_norm,
    }
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, **options)
    # With no count of alignment heads, the attention that is returned is the mean of all.
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, alignment_heads=0, **options)
    encoder.embeddings[0].weight = model.source_matrix.numpy()
    decoder.embeddings.weight = model.target_matrix.numpy()
    decoder.projection.weight = model.output_matrix.numpy()
    _set_stack(encoder, model.encoder)
    _set_stack(decoder, model.decoder)

    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(list(source_pieces))
    spec.register_target_vocabulary(list(target_pieces))
    spec.config.layer_norm_epsilon = config.norm_epsilon
    spec.config.unk_token = target_pieces[UNKNOWN]
    spec.config.bos_token = spec.config.decoder_start_token = target_pieces[BEGIN]
    spec.config.eos_token = target_pieces[END]
    spec.config.add_source_eos = True
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _check_architecture(config: ModelConfig) -> None:
    problem = None
    if config.activation not in _ACTIVATIONS:
        problem = f"--model.activation {config.activation}"
    elif config.positions == "sinusoidal" and config.width == 2:  # It would divide by zero.
        problem = "--model.positions sinusoidal with --model.width 2"
    if problem:
        raise UserError(f"CTranslate2 cannot hold {problem}. Use --format savedmodel or keras.")


def _set_stack(spec: Any, stack: Stack) -> None:
    if stack.config.norm == "pre":
        spec.layer_norm.gamma = stack.norm.scale.numpy()
    for layer, block in zip(spec.layer, stack.blocks, strict=True):
        _set_self_attention(layer.self_attention, block.self_attention)
        if block.has_memory:
            _set_cross_attention(layer.attention, block.cross_attention)
        _set_feed_forward(layer.ffn, block.feed_forward)


def _set_self_attention(spec: Any, attention: SelfAttention) -> None:
    spec.layer_norm.gamma = attention.norm.scale.numpy()
    spec.linear[0].weight = _fused(attention.query, attention.key, attention.value)
    spec.linear[1].weight = _fused(attention.out)
    if attention.config.query_key_norm:
        spec.q_norm.gamma = attention.query_norm.scale.numpy()
        spec.k_norm.gamma = attention.key_norm.scale.numpy()


def _set_cross_attention(spec: Any, attention: CrossAttention) -> None:
    spec.layer_norm.gamma = attention.norm.scale.numpy()
    spec.linear[0].weight = _fused(attention.query)
    spec.linear[1].weight = _fused(attention.key, attention.value)
    spec.linear[2].weight = _fused(attention.out)
    # The spec offers these norms to both kinds of attention or neither; the runtime takes either.
    if attention.config.query_key_norm:
        del spec.q_norm, spec.k_norm


def _set_feed_forward(spec: Any, feed_forward: FeedForward) -> None:
    spec.layer_norm.gamma = feed_forward.norm.scale.numpy()
    spec.linear_0.weight = _fused(feed_forward.inner)
    spec.linear_1.weight = _fused(feed_forward.outer)


def _fused(*layers: keras.layers.Dense) -> np.ndarray:
    """Kernels [inputs, outputs] as one matrix [all outputs, inputs]."""
    return np.concatenate([layer.kernel.numpy().T for layer in layers])
