"""Translation: the Transformer, the fused loss, and scores of really decoded text."""

from pathlib import Path

import keras

from kerasmt.data.parallel.prepare import prepare
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.metrics.text_metrics import check_metrics
from kerasmt.models.loading import new_transformer
from kerasmt.models.transformer import Transformer
from kerasmt.runs.folder import SEEN_SOURCES, TOKENIZER, flush_to_disk
from kerasmt.tasks.inputs import with_demo_corpus
from kerasmt.tasks.task import Task
from kerasmt.tasks.translation_validation import TranslationValidator, embedding_tables
from kerasmt.training.callbacks import EmbeddingTable
from kerasmt.training.objectives import Objective
from kerasmt.training.token_objective import TokenObjective, loss_parts


class TranslationTask(Task):
    def prepare(self, saved: Path | None, start: Path | None) -> None:
        config, folder = with_demo_corpus(self.config), saved or (start and start / TOKENIZER)
        check_metrics(config.validation.metrics, config.validation.tokenize)
        self._data = prepare(config, Vocabulary.load(folder) if folder else None)
        self.train_loader = self._data.train_loader(config.seed)
        self.valid_loader = self._data.valid_loader()
        self.summary = self._data.report.short()

    def report(self) -> str:
        return self._data.report.full()

    def save_tokenizer(self, folder: Path) -> None:
        self._data.vocabulary.save(folder)

    def save_model(self, folder: Path) -> None:
        super().save_model(folder)
        self._data.seen_sources.save(folder / SEEN_SOURCES)
        flush_to_disk([folder / SEEN_SOURCES])

    def build(self, dtype: str) -> tuple[keras.Model, Objective]:
        config, data = self.config, self._data
        model = new_transformer(data.vocabulary, config.model, config.model_class, dtype)
        objective = TokenObjective(*loss_parts(config.loss, data.target_frequencies))
        objective.validator = TranslationValidator(
            model, data.vocabulary, data.valid_pairs, config.validation, config.decoding
        )
        return model, objective

    def embeddings(self, model: Transformer) -> list[EmbeddingTable]:
        frequencies = self._data.source_frequencies, self._data.target_frequencies
        return embedding_tables(model, self._data.vocabulary, frequencies)
