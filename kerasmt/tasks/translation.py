"""Translation: the Transformer, the fused loss, and scores of really decoded text."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasmt.config.run import TrainConfig
from kerasmt.data.parallel.demo import write_demo
from kerasmt.data.parallel.prepare import PreparedData, fingerprints, prepare
from kerasmt.data.tokenization.tokens import BEGIN, END
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.decoding.keras_engine import KerasEngine
from kerasmt.metrics.text_metrics import check_metrics, score_texts
from kerasmt.models.loading import new_transformer
from kerasmt.models.transformer import Transformer
from kerasmt.runs.cache import cache_folder
from kerasmt.runs.folder import SEEN_SOURCES, TOKENIZER, RunFolder, flush_to_disk
from kerasmt.tasks.task import Task
from kerasmt.tasks.token_loss import loss_parts
from kerasmt.text.raw import RawTranslator
from kerasmt.training.callbacks import EmbeddingTable, Sample
from kerasmt.training.objectives import Assessment, Batch, Objective, TokenObjective

_SAMPLES, _SAMPLES_WITH_ATTENTION = 8, 2
_LONGEST_WITH_ATTENTION = 60


class TranslationTask(Task):
    def __init__(self, config: TrainConfig) -> None:
        check_metrics(config.validation.metrics, config.validation.tokenize)
        if config.is_demo:
            demo = write_demo(cache_folder() / "demo")
            config = config.model_copy(update={"train": demo.train, "valid": demo.valid})
        super().__init__(config)

    def fingerprints(self) -> dict[str, str]:
        return fingerprints(self.config)

    def prepare(self, saved: Path | None, start: Path | None) -> None:
        folder = saved or (start and start / TOKENIZER)
        self._data = prepare(self.config, Vocabulary.load(folder) if folder else None)
        self.train_loader = self._data.train_loader(self.config.seed)
        self.valid_loader = self._data.valid_loader()
        self.summary = self._data.report.short()

    def report(self) -> str:
        return self._data.report.full()

    def save_tokenizer(self, folder: Path) -> None:
        self._data.vocabulary.save(folder)

    def save_data_facts(self, run: RunFolder) -> None:
        self._data.seen_sources.save(run.path / SEEN_SOURCES)
        flush_to_disk([run.path / SEEN_SOURCES])

    def build(self, dtype: str) -> tuple[keras.Model, Objective]:
        model = new_transformer(
            self._data.vocabulary, self.config.model, self.config.model_class, dtype
        )
        return model, _TranslationObjective(self.config, self._data, model)

    def embeddings(self, model: Transformer) -> list[EmbeddingTable]:
        vocabulary = self._data.vocabulary
        in_sources, in_targets = self._data.source_frequencies, self._data.target_frequencies
        return [
            EmbeddingTable(
                "encoder", model.source_matrix, vocabulary.source.pieces, in_sources.tolist()
            ),
            EmbeddingTable(
                "decoder", model.target_matrix, vocabulary.target.pieces, in_targets.tolist()
            ),
        ]


class _TranslationObjective(TokenObjective):
    def __init__(self, config: TrainConfig, data: PreparedData, model: Transformer) -> None:
        super().__init__(*loss_parts(config.loss, data.target_frequencies))
        self._model, self._data, self._validation = model, data, config.validation
        self._decoding = config.decoding.model_copy(update={"beam": config.validation.beam})
        self._translator = RawTranslator(KerasEngine(model), data.vocabulary)

    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        sources = float(np.count_nonzero(batch[0]["source_segments"]))
        return super().count(model, batch) | {"source_tokens": sources}

    def assess(
        self, model: keras.Model, sums: Mapping[str, Any], check: Callable[[], None]
    ) -> Assessment:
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
            np.asarray(self._model.cross_attention(inputs)[0], np.float32),
        )


def _pieces(ids: Sequence[int], pieces: Sequence[str]) -> list[str]:
    return [pieces[token] for token in ids]
