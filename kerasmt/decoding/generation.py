"""A language model's continuation, token by token, with the key/value cache."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from kerasmt.config.decoding import GenerationConfig
from kerasmt.data.tokenization.text_tokenizer import LINE_BREAK, TextTokenizer
from kerasmt.data.tokenization.tokens import BEGIN, PAD, UNKNOWN
from kerasmt.decoding.sampling import draw, truncate
from kerasmt.errors import UserError
from kerasmt.models.gpt import GPT
from kerasmt.models.stack import Cache
from kerasmt.models.sublayers import KeysAndValues

_KEPT_SHARE = 0.75


class Sampler:
    """Draws tokens from the model's live weights. It is traced once."""

    def __init__(self, model: GPT, tokenizer: TextTokenizer | None) -> None:
        self._model, self._tokenizer = model, tokenizer
        self._penalties = np.zeros(model.vocabulary_size, np.float32)
        if tokenizer is not None:
            self._penalties[[PAD, UNKNOWN, BEGIN]] = -math.inf
        config = model.config
        heads = tf.TensorSpec([1, config.heads, None, config.head_width], model.compute_dtype)
        cache = (KeysAndValues(heads, heads),) * config.decoder_layers
        numbers = (tf.float32, tf.int32, tf.float32, tf.int64, tf.int64)
        signature = [
            tf.TensorSpec([None], tf.int32),
            cache,
            *(tf.TensorSpec([], n) for n in numbers),
        ]
        self._step = tf.function(self._draw_next, input_signature=signature, autograph=False)

    def stream(self, prompt: str, config: GenerationConfig) -> Iterator[str]:
        """The text after a prompt, piece by piece."""
        if self._tokenizer is None:
            raise UserError(
                "This model was trained on token ids, so it has no tokenizer. "
                "In Python, call TextGenerator.generate_ids."
            )
        ids = [LINE_BREAK, *self._tokenizer.encode(prompt).tolist()]
        return self._tokenizer.stream(self.tokens(ids, config), after=ids)

    def tokens(self, prompt: Sequence[int], config: GenerationConfig) -> Iterator[int]:
        """The tokens after a prompt of at least one.

        The model has never seen more than a block. So when the cache is full, the last three
        quarters of it are read afresh: sliding it would keep states that were made from more.
        """
        block, empty = self._model.block_size, self._model.decoder.empty_cache(1)
        top_k = config.top_k if config.temperature else 1
        sampling = max(config.temperature, 1e-6), top_k, config.top_p, config.seed
        window = list(prompt[-block:])
        unread, cache = window, empty
        for number in range(config.max_tokens):
            drawn, cache = self._step(np.array(unread, np.int32), cache, *sampling, number)
            yield int(drawn)
            unread = [int(drawn)]
            window = window + unread
            if len(window) > block:
                window = window[-int(_KEPT_SHARE * block) :]
                unread, cache = window, empty

    def _draw_next(
        self,
        tokens: tf.Tensor,
        cache: Cache,
        temperature: tf.Tensor,
        top_k: tf.Tensor,
        top_p: tf.Tensor,
        seed: tf.Tensor,
        number: tf.Tensor,
    ) -> tuple[tf.Tensor, Cache]:
        output = self._model.read(tokens[None], cache, training=False)
        logits = self._model.output_embedding.logits(output.states[:, -1:])[0] + self._penalties
        drawn = draw(truncate(logits / temperature, top_k, top_p), seed[None], number)
        return drawn[0, 0], output.cache
