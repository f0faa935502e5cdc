"""A Keras model as an engine: lists of ids go in and out of a few compiled functions."""

import hashlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasmt.config.decoding import DecodingConfig
from kerasmt.data.tokenization.tokens import BEGIN, END, PAD
from kerasmt.decoding.beam import Found, beam_search
from kerasmt.decoding.incremental import mean_distribution, step_decoder
from kerasmt.decoding.sampling import draw, truncate
from kerasmt.models.transformer import Transformer
from kerasmt.text.engine import Hypothesis, Ids

_INTEGER, _REAL = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)
_VECTOR, _MATRIX = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32)
_SEARCH = (_MATRIX, _VECTOR, _INTEGER, _REAL, _INTEGER, _VECTOR, _MATRIX)
_SAMPLE = (*_SEARCH, tf.TensorSpec([None], tf.int64), _REAL, _INTEGER, _REAL)


class KerasEngine:
    """Searches and scores with the current weights of a model, or of an ensemble.

    Every option is a tensor, so each function is traced once, when it is first used.
    """

    batches_at_once = 1

    def __init__(self, *models: Transformer) -> None:
        self.models = models
        self._search = tf.function(self._search_graph, input_signature=_SEARCH, autograph=False)
        self._sample = tf.function(self._sample_graph, input_signature=_SAMPLE, autograph=False)
        self._score = tf.function(self._score_graph, input_signature=[_MATRIX] * 3, autograph=False)
        self._align = tf.function(self._align_graph, input_signature=[_MATRIX] * 2, autograph=False)

    def search(
        self,
        sources: Sequence[Ids],
        config: DecodingConfig,
        banned: Ids = (),
        prefixes: Sequence[Ids] | None = None,
    ) -> list[list[Hypothesis]]:
        arguments = (
            _pad([[*source, END] for source in sources]),
            np.array([config.length_limit(len(source)) for source in sources], np.int32),
            1 if config.sample else config.beam,
            config.length_penalty,
            config.no_repeat_ngram,
            np.array(banned, np.int32),
            _pad(prefixes or [()] * len(sources)),
        )
        if config.sample:
            seeds = np.array([_seed(config.seed, source) for source in sources], np.int64)
            found = self._sample(*arguments, seeds, config.temperature, config.top_k, config.top_p)
        else:
            found = self._search(*arguments)
        return [
            [
                Hypothesis(ids[ids != PAD].tolist(), float(score))
                for ids, score in zip(all_ids, scores, strict=True)
                if np.isfinite(score)
            ]
            for all_ids, scores in zip(found.ids.numpy(), found.scores.numpy(), strict=True)
        ]

    def score(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[list[float]]:
        labels = _pad([[*target, END] for target in targets])
        scores = self._score(*_teacher_forced(sources, targets), labels).numpy()
        return [row[: len(ids) + 1].tolist() for row, ids in zip(scores, targets, strict=True)]

    def align(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[np.ndarray]:
        weights = self._align(*_teacher_forced(sources, targets)).numpy()
        return [weights[at, : len(ids), : len(sources[at])] for at, ids in enumerate(targets)]

    def _search_graph(self, *arguments: tf.Tensor) -> Found:
        return beam_search(step_decoder(*self.models), *arguments)

    def _sample_graph(self, *arguments: tf.Tensor) -> Found:
        *search, seeds, temperature, top_k, top_p = arguments

        def propose(allowed: tf.Tensor, sentences: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
            logits = truncate(allowed / temperature, top_k, top_p)
            return draw(logits, tf.gather(seeds, sentences), step)

        return beam_search(step_decoder(*self.models), *search, propose=propose)

    def _score_graph(self, source: tf.Tensor, target: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        logits = [one({"source": source, "target": target}, training=False) for one in self.models]
        return tf.gather(mean_distribution(logits), labels, batch_dims=2)

    def _align_graph(self, source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        inputs = {"source": source, "target": target}
        return tf.reduce_mean([model.cross_attention(inputs) for model in self.models], axis=0)


def _teacher_forced(sources: Sequence[Ids], targets: Sequence[Ids]) -> tuple[np.ndarray, ...]:
    return _pad([[*ids, END] for ids in sources]), _pad([[BEGIN, *ids] for ids in targets])


def _pad(rows: Sequence[Ids]) -> np.ndarray:
    padded = np.full((len(rows), max(map(len, rows), default=1)), PAD, np.int32)
    for row, ids in zip(padded, rows, strict=True):
        row[: len(ids)] = ids
    return padded


def _seed(seed: int, source: Ids) -> int:
    """A seed from the sentence itself, so that its place in the input does not matter."""
    words = " ".join(map(str, [seed, *source])).encode()
    return int.from_bytes(hashlib.blake2b(words, digest_size=8).digest(), signed=True)
