"""What a pretrained encoder's `config.json` says, under one set of names for all its kinds."""

import json
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from kerasmt.errors import UserError

KINDS = ("bert", "distilbert", "roberta", "xlm-roberta")


def _either(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


class EncoderArchitecture(BaseModel, frozen=True):
    """The fields that sway the states in `transformers`, with BERT's defaults."""

    kind: str = _either("model_type")
    vocabulary_size: int = _either("vocab_size", default=30_522, ge=1)
    width: int = _either("hidden_size", "dim", default=768, ge=1)
    layers: int = _either("num_hidden_layers", "n_layers", default=12, ge=1)
    heads: int = _either("num_attention_heads", "n_heads", default=12, ge=1)
    feed_forward: int = _either("intermediate_size", "hidden_dim", default=3072, ge=1)
    activation: Literal[
        "gelu", "gelu_python", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "silu", "swish"
    ] = _either("hidden_act", default="gelu")
    norm_epsilon: float = _either("layer_norm_eps", default=1e-12, gt=0)
    types: int = _either("type_vocab_size", default=2, ge=0)
    max_position_embeddings: int = Field(512, ge=1)
    pad_token_id: int | None = 1
    unused_pooler: bool = False
    """Whether the weights include BERT's pooler, which no head of ours reads."""

    # Any other value of these asks for a computation that is not implemented.
    position_embedding_type: Literal["absolute"] | None = None
    is_decoder: Literal[False] = False
    is_causal: Literal[False] = False
    add_cross_attention: Literal[False] = False
    pruned_heads: dict | None = Field(None, max_length=0)
    quantization_config: None = None
    auto_map: None = None

    @property
    def is_roberta(self) -> bool:
        return self.kind in ("roberta", "xlm-roberta")

    @property
    def first_position(self) -> int:
        """The first token's row in the table of positions. RoBERTa counts from after padding's."""
        return (self.pad_token_id or 0) + 1 if self.is_roberta else 0

    @property
    def longest(self) -> int:
        """The most tokens that the encoder reads."""
        return self.max_position_embeddings - self.first_position

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads, which cannot share a width of {self.width}")
        return self


_DEFAULTS: dict[str, dict] = {"distilbert": {"n_layers": 6}, "roberta": {"vocab_size": 50_265}}
# DistilBERT has no setting for these.
_DISTILBERT: dict[str, Any] = {"type_vocab_size": 0, "layer_norm_eps": 1e-12}
_SIZES = ["model_type", "vocab_size", "max_position_embeddings"]
_SIZES += ["hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"]
_SIZES += ["dim", "n_layers", "n_heads", "hidden_dim"]


def read_architecture(content: bytes, name: str) -> EncoderArchitecture:
    """A `config.json` that can be used. `name` is the model's, for messages."""
    fields = _read_fields(content, name)
    if fields["model_type"] == "distilbert":
        fields |= _DISTILBERT | {"hidden_act": fields.get("activation", "gelu")}
    return _validate(_DEFAULTS.get(fields["model_type"], {}) | fields, name)


def read_keras_hub_architecture(content: bytes, name: str) -> EncoderArchitecture:
    """The model that KerasHub built from a `config.json`, for the runs that were trained on it.

    It read the sizes, and took all else from the kind's first published model.
    """
    fields = _read_fields(content, name)
    roberta = {"type_vocab_size": 0, "layer_norm_eps": 1e-5}
    bert = {"hidden_act": "gelu_new", "unused_pooler": True}
    fixed = {"bert": bert, "distilbert": _DISTILBERT}.get(fields["model_type"], roberta)
    return _validate({key: fields[key] for key in _SIZES if key in fields} | fixed, name)


def _read_fields(content: bytes, name: str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
        kind = fields["model_type"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"The config.json of {name} names no model_type.") from None
    if kind not in KINDS:
        raise UserError(
            f"{name} is a {kind} model. Choose an encoder of one of these kinds: "
            f"{', '.join(KINDS)}."
        )
    return fields


def _validate(fields: dict[str, Any], name: str) -> EncoderArchitecture:
    try:
        return EncoderArchitecture.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"]:
            value = json.dumps(problem["input"])
            found = f"{problem['loc'][0]}: {value:.80}, which kerasmt does not implement"
        else:
            found = str(problem["ctx"]["error"])
        raise UserError(f"The config.json of {name} has {found}. Choose another encoder.") from None
