"""Marian, the models of OPUS-MT. Where one has several targets, a source begins with `>>deu<<`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerasmt.config.model import ModelConfig
from kerasmt.data.languages import is_language
from kerasmt.data.tokenization.directions import Directions
from kerasmt.errors import UserError
from kerasmt.models.pretrained.family import ACTIVATIONS, Family
from kerasmt.models.pretrained.hub import Repository
from kerasmt.models.pretrained.settings import PublishedSettings
from kerasmt.models.pretrained.token_files import Side, Tokens, read_options

_TAG = re.compile(r">>\w+<<")
_ATTENTION = {"self_attention": "self_attn", "cross_attention": "encoder_attn"}
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "out_proj"}
_FEED_FORWARD = {"inner": "fc1", "outer": "fc2", "norm": "final_layer_norm"}
# Older files say what Marian is not, among the kinds of BART.
_NOT_BART = (
    "add_bias_logits add_final_layer_norm do_blenderbot_90_layernorm normalize_before "
    "force_bos_token_to_be_generated normalize_embedding"
)
_ROUNDING_OF_16_BITS = 0.01


class BartLike(Family):
    """What Marian and M2M100 share: `transformers` derived both from its BART."""

    embeddings = (
        "model.shared.weight",
        "model.encoder.embed_tokens.weight",
        "model.decoder.embed_tokens.weight",
    )

    def common_architecture(self, settings: PublishedSettings, activation: str) -> dict[str, Any]:
        get = settings.get
        heads, inner = get("encoder_attention_heads", 16), get("encoder_ffn_dim", 4096)
        settings.require({"decoder_attention_heads": heads, "decoder_ffn_dim": inner})
        # Sinusoids need no table, and so have no longest length.
        settings.allow(["max_position_embeddings", "num_hidden_layers"])
        return {
            "encoder_layers": get("encoder_layers", 12),
            "decoder_layers": get("decoder_layers", 12),
            "width": get("d_model", 1024),
            "heads": heads,
            "head_size": get("d_model", 1024) // heads,
            "feed_forward": inner,
            "activation": settings.choose("activation_function", activation, ACTIVATIONS),
            "biases": True,
            "norm_kind": "layer",
            "norm_epsilon": 1e-5,
            "query_key_norm": False,
            "dropout": get("dropout", 0.1),
        }

    def module(self, config: ModelConfig, stack: str, layer: int, sublayer: str, part: str) -> str:
        if sublayer == "feed_forward":
            name = _FEED_FORWARD[part]
        else:
            ending = "_layer_norm" if part == "norm" else f".{_PROJECTIONS[part]}"
            name = _ATTENTION[sublayer] + ending
        return f"model.{stack}.layers.{layer}.{name}"

    def stack_module(self, stack: str, part: str) -> str:
        return f"model.{stack}.layer_norm"


class Marian(BartLike):
    name = "marian"
    unused = ("model.encoder.embed_positions.weight", "model.decoder.embed_positions.weight")
    token_files = ("source.spm", "target.spm", "vocab.json", "target_vocab.json")

    def architecture(self, settings: PublishedSettings) -> dict[str, Any]:
        settings.require(dict.fromkeys(_NOT_BART.split(), False))
        settings.require({"static_position_embeddings": True})
        settings.allow(["extra_pos_embeddings", "share_encoder_decoder_embeddings"])
        return self.common_architecture(settings, "gelu") | {
            "norm": "post",
            "positions": "marian",
            "first_position": 0,
            "scale_embeddings": settings.get("scale_embedding", False),
            "logit_bias": True,
        }

    def tokens(self, repository: Repository, settings: PublishedSettings) -> Tokens:
        options = read_options(repository)
        source = Side.from_sentencepiece(repository, "source.spm", "vocab.json")
        source = source.with_added_tokens(repository)
        tags = [piece for piece in source.ids if _TAG.fullmatch(piece)]
        source.controls.update(tags)
        if options.get("separate_vocabs"):
            target = Side.from_sentencepiece(repository, "target.spm", "target_vocab.json")
        else:
            target = Side.from_sentencepiece(repository, "target.spm", "vocab.json")
            target = target.with_added_tokens(repository)
            target.controls.update(tags)
        # The name of a group, such as ROMANCE or mul, stands for any language.
        named = (options.get("source_lang") or "", options.get("target_lang") or "")
        pair = [language if is_language(language) else "" for language in named]
        if tags:
            return Tokens(source, target, Directions([(pair[0], "", "")], targets=tags))
        return Tokens(source, target, Directions([(*pair, "")]), pair if all(pair) else ())

    def check(self, tensors: Mapping[str, Any], settings: PublishedSettings) -> None:
        """Some files hold the positions' tables, which we compute instead."""
        for name in set(self.unused) & set(tensors):
            stored = tensors[name]
            length, half = stored.shape[0], stored.shape[1] // 2
            angles = np.arange(length)[:, None] * 10_000 ** -(np.arange(half) / half)
            expected = np.hstack([np.sin(angles), np.cos(angles)])
            if not np.allclose(stored, expected, atol=_ROUNDING_OF_16_BITS):
                raise UserError(
                    f"{name} of {settings.name} holds learned positions, which kerasmt does not "
                    "implement. Choose another model."
                )
