"""Translation: the Transformer, the fused loss, and scores of really decoded text."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from kerasmt.config.run import TrainConfig
from kerasmt.data.prepare import PreparedData
from kerasmt.data.tokens import BEGIN, END
from kerasmt.decoding.engine import ModelEngine
from kerasmt.decoding.text import TextTranslator
from kerasmt.models.transformer import Transformer
from kerasmt.tasks.text_metrics import score_texts
from kerasmt.training.callbacks import EmbeddingTable, Sample
from kerasmt.training.losses import LabelSmoothedCrossEntropy
from kerasmt.training.objectives import Assessment, Batch, TokenObjective

_SAMPLES, _SAMPLES_WITH_ATTENTION = 8, 2
_LONGEST_WITH_ATTENTION = 60


class TranslationTask(TokenObjective):
    """A run's model and objective."""

    def __init__(self, config: TrainConfig, data: PreparedData, dtype: str) -> None:
        super().__init__(
            LabelSmoothedCrossEntropy(config.loss.smoothing, config.loss.kl_divergence)
        )
        self._data, self._validation = data, config.validation
        self._decoding = config.decoding.model_copy(update={"beam": config.validation.beam})
        sizes = len(data.vocabulary.source), len(data.vocabulary.target)
        self.model = Transformer(*sizes, config.model, dtype=dtype)
        self._translator = TextTranslator(ModelEngine(self.model), data.vocabulary)

    def embeddings(self) -> list[EmbeddingTable]:
        model, vocabulary = self.model, self._data.vocabulary
        in_sources, in_targets = self._data.source_frequencies, self._data.target_frequencies
        return [
            EmbeddingTable(
                "encoder", model.source_matrix, vocabulary.source.pieces, in_sources.tolist()
            ),
            EmbeddingTable(
                "decoder", model.target_matrix, vocabulary.target.pieces, in_targets.tolist()
            ),
        ]

    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        sources = float(np.count_nonzero(batch[0]["source_segments"]))
        return super().count(model, batch) | {"source_tokens": sources}

    def assess(self, model: keras.Model, check: Callable[[], None]) -> Assessment:
        pairs, outputs = self._data.valid_pairs, self._translate_all(check)
        references = [pair.target for pair in pairs]
        scores = score_texts(
            outputs, references, self._validation.metrics, self._validation.tokenize
        )
        shown = range(0, len(pairs), -(-len(pairs) // _SAMPLES))
        samples = [
            self._sample(index, outputs[index], with_attention=number < _SAMPLES_WITH_ATTENTION)
            for number, index in enumerate(shown)
        ]
        return Assessment(scores, samples)

    def _translate_all(self, check: Callable[[], None]) -> list[str]:
        """One batch at a time, each of one tag and similar lengths, so that a signal is heard."""
        pairs, size = self._data.valid_pairs, self._decoding.batch_size
        by_length = sorted(range(len(pairs)), key=lambda index: len(pairs[index].source))
        outputs: dict[int, str] = {}
        for tag in dict.fromkeys(pair.tag for pair in pairs):
            tagged = [index for index in by_length if pairs[index].tag == tag]
            for start in range(0, len(tagged), size):
                check()
                batch = tagged[start : start + size]
                sources = [pairs[index].source for index in batch]
                translated = self._translator.translate(sources, self._decoding, tag)
                outputs.update(zip(batch, translated, strict=True))
        return [outputs[index] for index in range(len(pairs))]

    def _sample(self, index: int, output: str, with_attention: bool) -> Sample:
        pair, vocabulary = self._data.valid_pairs[index], self._data.vocabulary
        source = [*vocabulary.encode_source([pair.source], pair.tag)[0], END]
        target = [*vocabulary.target.encode([output])[0], END][:_LONGEST_WITH_ATTENTION]
        if not with_attention or len(source) > _LONGEST_WITH_ATTENTION:
            return Sample(pair.source, pair.target, output)
        inputs = {"source": np.array([source]), "target": np.array([[BEGIN, *target[:-1]]])}
        return Sample(
            pair.source,
            pair.target,
            output,
            _pieces(source, vocabulary.source.pieces),
            _pieces(target, vocabulary.target.pieces),
            np.asarray(self.model.cross_attention(inputs)[0], np.float32),
        )


def _pieces(ids: Sequence[int], pieces: Sequence[str]) -> list[str]:
    return [pieces[token] for token in ids]
