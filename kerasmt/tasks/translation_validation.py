"""What training shows of a translation model: scores of decoded text, samples and embeddings."""

from collections.abc import Callable, Sequence

import numpy as np

from kerasmt.config.decoding import DecodingConfig
from kerasmt.config.run import ValidationConfig
from kerasmt.data.parallel.splits import ValidPair
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.decoding.keras_engine import KerasEngine
from kerasmt.metrics.text_metrics import score_texts
from kerasmt.models.transformer import Transformer
from kerasmt.text.raw import RawTranslator
from kerasmt.training.callbacks import EmbeddingTable, Sample
from kerasmt.training.objectives import Assessment

_SAMPLES, _SAMPLES_WITH_ATTENTION = 8, 2
_LONGEST_WITH_ATTENTION = 60


class TranslationValidator:
    """Translates the validation pairs with the model's live weights."""

    def __init__(
        self,
        model: Transformer,
        vocabulary: Vocabulary,
        pairs: Sequence[ValidPair],
        config: ValidationConfig,
        decoding: DecodingConfig,
    ) -> None:
        self._model, self._vocabulary, self._pairs, self._config = model, vocabulary, pairs, config
        # Asking for a beam turns sampling off, where the run samples by default.
        self._decoding = decoding.with_options({"beam": config.beam})
        self._translator = RawTranslator(KerasEngine(model), vocabulary)

    def __call__(self, check: Callable[[], None]) -> Assessment:
        pairs, outputs = self._pairs, self._translate_all(check)
        references = [pair.target for pair in pairs]
        scores = score_texts(outputs, references, self._config.metrics, self._config.tokenize)
        shown = range(0, len(pairs), -(-len(pairs) // _SAMPLES))
        samples = [
            self._sample(index, outputs[index], with_attention=number < _SAMPLES_WITH_ATTENTION)
            for number, index in enumerate(shown)
        ]
        return Assessment(scores, samples)

    def _translate_all(self, check: Callable[[], None]) -> list[str]:
        """One batch at a time, each of one tag and similar lengths, so that a signal is heard."""
        pairs, size = self._pairs, self._decoding.batch_size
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
        pair, vocabulary = self._pairs[index], self._vocabulary
        source = [*vocabulary.encode_source([pair.source], pair.tag)[0], END]
        target = [*vocabulary.encode_target([output], pair.tag)[0], END][:_LONGEST_WITH_ATTENTION]
        if not with_attention or len(source) > _LONGEST_WITH_ATTENTION:
            return Sample(pair.source, pair.target, output)
        inputs = {"source": np.array([source]), "target": np.array([[BEGIN, *target[:-1]]])}
        return Sample(
            pair.source,
            pair.target,
            output,
            [vocabulary.source.pieces[token] for token in source],
            [vocabulary.target.pieces[token] for token in target],
            np.asarray(self._model.cross_attention(inputs)[0], np.float32),
        )


def embedding_tables(
    model: Transformer, vocabulary: Vocabulary, frequencies: Sequence[np.ndarray]
) -> list[EmbeddingTable]:
    """For the projector, given how often each source id and each target id occurs."""
    in_sources, in_targets = (counts.tolist() for counts in frequencies)
    return [
        EmbeddingTable("encoder", model.source_matrix, vocabulary.source.pieces, in_sources),
        EmbeddingTable("decoder", model.target_matrix, vocabulary.target.pieces, in_targets),
    ]
