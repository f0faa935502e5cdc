"""What a family of published models declares, and the map of its weights that follows from that."""

import abc
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from kerasmt.config.model import EMBEDDING_NAMES, ModelConfig
from kerasmt.models.pretrained.hub import Repository
from kerasmt.models.pretrained.settings import PublishedSettings
from kerasmt.models.pretrained.token_files import Tokens

ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "swish",
    "swish": "swish",
}
OUTPUT, OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"


class Weight(NamedTuple):
    """One array under both its names. No number is changed, so the map also runs backwards."""

    ours: str
    """The variable's path."""
    theirs: str
    layout: Literal["same", "transposed", "source rows", "target rows", "target columns"]
    """Rows and columns are tokens, which `Origin` reorders. Their columns are [1, tokens]."""
    shape: tuple[int, ...]
    """Ours, less any axis of tokens."""


class Family(abc.ABC):
    """A kind of model, by the names that `transformers` has for its settings and weights."""

    name: ClassVar[str]
    embeddings: ClassVar[tuple[str, str, str]]
    """The names of the shared embedding, the encoder's and the decoder's."""
    unused: ClassVar[tuple[str, ...]] = ()
    """Weights that files may hold, and that the model does not need."""
    token_files: ClassVar[tuple[str, ...]]

    @abc.abstractmethod
    def architecture(self, settings: PublishedSettings) -> dict[str, Any]:
        """The fields of `ModelConfig`, but for those that the tokens and embeddings decide."""

    @abc.abstractmethod
    def tokens(self, repository: Repository, settings: PublishedSettings) -> Tokens:
        """The tokenizer, with the published ids."""

    @abc.abstractmethod
    def module(self, config: ModelConfig, stack: str, layer: int, sublayer: str, part: str) -> str:
        """Their name for our `STACK/layerLAYER/SUBLAYER/PART`."""

    @abc.abstractmethod
    def stack_module(self, stack: str, part: str) -> str:
        """Their name for our `STACK/PART`."""

    def start(self, settings: PublishedSettings) -> int:
        """The published id of the token that the decoder starts from."""
        return settings.get("decoder_start_token_id", settings.get("pad_token_id", 0))

    def check(self, tensors: Mapping[str, Any], settings: PublishedSettings) -> None:  # noqa: B027
        """Refuse weights that the map would pass over wrongly."""

    def weights(self, config: ModelConfig) -> list[Weight]:
        """Every weight of a `Transformer` with this architecture."""
        found = [*self._embeddings(config), *self._stack(config, "encoder")]
        found += self._stack(config, "decoder")
        return [weight._replace(ours=f"transformer/{weight.ours}") for weight in found]

    def _embeddings(self, config: ModelConfig) -> Iterator[Weight]:
        source, target, output = EMBEDDING_NAMES[config.tie_embeddings]
        shared, encoder, decoder = self.embeddings
        row = (config.width,)
        if source == target:
            yield Weight(f"{source}/matrix", shared, "target rows", row)
        else:
            yield Weight(f"{source}/matrix", encoder, "source rows", row)
            yield Weight(f"{target}/matrix", decoder, "target rows", row)
        if output != target:
            yield Weight(f"{output}/matrix", OUTPUT, "target rows", row)
        if config.logit_bias:
            yield Weight(f"{output}/bias", OUTPUT_BIAS, "target columns", ())

    def _stack(self, config: ModelConfig, stack: str) -> Iterator[Weight]:
        depth = config.encoder_layers if stack == "encoder" else config.decoder_layers
        for layer in range(depth):
            for sublayer, projections in _sublayers(config, stack).items():
                ours = f"{stack}/layer{layer}/{sublayer}"
                yield from _norm(config, ours, self.module(config, stack, layer, sublayer, "norm"))
                for part, shape in projections.items():
                    theirs = self.module(config, stack, layer, sublayer, part)
                    yield Weight(f"{ours}/{part}/kernel", f"{theirs}.weight", "transposed", shape)
                    if config.biases:
                        yield Weight(f"{ours}/{part}/bias", f"{theirs}.bias", "same", shape[1:])
        if config.norm == "pre":
            yield from _norm(config, stack, self.stack_module(stack, "norm"))
        if config.positions == "relative":
            theirs = self.stack_module(stack, "position_embedding")
            shape = (config.relative_buckets, config.heads)
            yield Weight(f"{stack}/position_embedding", f"{theirs}.weight", "same", shape)


def _sublayers(config: ModelConfig, stack: str) -> dict[str, dict[str, tuple[int, int]]]:
    """The shapes of each sublayer's projections."""
    width, heads, inner = config.width, config.heads * config.head_width, config.feed_forward
    attention = dict.fromkeys(["query", "key", "value"], (width, heads)) | {"out": (heads, width)}
    feed_forward = {"inner": (width, inner), "outer": (inner, width)}
    return {
        "self_attention": attention,
        **({"cross_attention": attention} if stack == "decoder" else {}),
        "feed_forward": feed_forward | ({"gate": (width, inner)} if config.gated else {}),
    }


def _norm(config: ModelConfig, owner: str, theirs: str) -> Iterator[Weight]:
    names = (
        {"scale": "weight"} if config.norm_kind == "rms" else {"gamma": "weight", "beta": "bias"}
    )
    for ours, name in names.items():
        yield Weight(f"{owner}/norm/{ours}", f"{theirs}.{name}", "same", (config.width,))
