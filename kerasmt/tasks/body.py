"""What classifiers and quality estimators share: a body, from whatever the run starts with."""

import abc
import functools
import json
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasmt.config.run import TrainConfig
from kerasmt.data import pretrained
from kerasmt.data.examples import Example, ExampleLoader
from kerasmt.data.learning import own_tokenizers
from kerasmt.data.lexicon import Body, Lexicon, OwnLexicon, PretrainedLexicon, load_lexicon
from kerasmt.data.vocabulary import Vocabulary
from kerasmt.errors import UserError, import_extra
from kerasmt.models.bodies import PretrainedBody, StackBody, TranslatorBody
from kerasmt.models.heads import TextModel
from kerasmt.runs.stored import StoredRun
from kerasmt.tasks import language_model, translation
from kerasmt.tasks.base import Task
from kerasmt.training.callbacks import EmbeddingTable
from kerasmt.training.objectives import Batch, Objective

logger = logging.getLogger("kerasmt")
# The projector's page cannot show more, and each refresh would write hundreds of megabytes.
_MOST_PROJECTED = 100_000


class BodyTask(Task):
    """A task whose model is a `TextModel`."""

    own_body: Body
    """The body that is made from scratch, or from a translation model."""
    lexicon: Lexicon
    _examples: Sequence[Example]

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        if config.init_from and pretrained.is_pretrained(config.init_from):
            _keras_hub()

    def find_lexicon(
        self, saved: Path | None, start: Path | None, sources: list[str], targets: list[str]
    ) -> Lexicon:
        """The tokenizer that `prepare` is to use. The texts are there to learn a new one from."""
        config = self.config
        if saved:
            return load_lexicon(saved)
        if start and pretrained.is_pretrained(start):
            return PretrainedLexicon(start, config.nfc)
        if start:
            return self._inherited_lexicon(StoredRun.open(start))
        if config.tokenizer.files:
            vocabulary = own_tokenizers(config.tokenizer.files)
        else:
            joint = config.tokenizer.joint or not targets
            settings = config.tokenizer.model_copy(update={"joint": joint})
            vocabulary = Vocabulary.learn(sources, targets, settings)
        return OwnLexicon(vocabulary, self.own_body, config.nfc)

    def make_loaders(self, train: Sequence[Example], valid: Sequence[Example]) -> None:
        self._examples = train
        self.train_loader = ExampleLoader(train, self.config.batch_tokens, self.config.seed)
        self.valid_loader = ExampleLoader(valid, self.config.batch_tokens)

    def embeddings(self, model: TextModel) -> list[EmbeddingTable]:
        matrix, lexicon = model.body.token_matrix, self.lexicon
        if (size := matrix.shape[0]) > _MOST_PROJECTED:
            return []
        two_vocabularies = isinstance(lexicon, OwnLexicon) and not lexicon.vocabulary.joint
        tokens = [
            one["tokens"][one["types"] == 0]
            if two_vocabularies and "types" in one
            else one["tokens"]
            for one in self._examples
        ]
        frequencies = np.bincount(np.concatenate(tokens), minlength=size)
        return [EmbeddingTable("tokens", matrix, lexicon.pieces, frequencies.tolist())]

    def take_weights(self, model: TextModel, start: Path) -> None:
        if pretrained.is_pretrained(start):
            own, given = model.body.backbone.weights, _load_backbone(start).weights
        else:
            own, given = self._weights_of_a_run(model, StoredRun.open(start))
        if [one.shape for one in own] != [one.shape for one in given]:
            raise UserError(f"The weights of {start} do not fit. Leave out --preset and sizes.")
        for variable, value in zip(own, given, strict=True):
            variable.assign(value)
        logger.info("Starting from the weights of %s.", self.config.init_from)

    @abc.abstractmethod
    def weights_of_its_kind(self, model: TextModel, run: StoredRun) -> tuple[list, list]:
        """The model's weights, and theirs in a run of the same task."""

    def _weights_of_a_run(self, model: TextModel, run: StoredRun) -> tuple[list, list]:
        if run.config.task == self.config.task:
            return self.weights_of_its_kind(model, run)
        if run.config.task == "lm":
            gpt, _ = language_model.load(run)
            return model.body.weights, [gpt.embedding.matrix, *gpt.decoder.weights]
        translator, _ = translation.load(run)
        if isinstance(model.body, TranslatorBody):
            return model.body.translator.weights, translator.weights
        return model.body.weights, [translator.source_matrix, *translator.encoder.weights]

    def _inherited_lexicon(self, run: StoredRun) -> Lexicon:
        if run.config.task == self.config.task:
            return load_lexicon(run.tokenizer_folder)
        if run.config.task == "lm" and not language_model.has_tokenizer(run):
            raise UserError(f"{run.folder.path} was trained on token ids, so it cannot read text.")
        body: Body = "causal" if run.config.task == "lm" else self.own_body
        vocabulary = Vocabulary.load(run.tokenizer_folder)
        if body == "translator" and len(vocabulary.tags) > 1 and not vocabulary.untagged:
            raise UserError(
                f"{run.folder.path} needs one of several tags before each source, and judgements "
                "have none. Start from a model with one tag or none, or a pretrained encoder."
            )
        return OwnLexicon(vocabulary, body, self.config.nfc)


class BodyObjective(Objective):
    """An objective on the batches of an `ExampleLoader`."""

    # Batches come in a dozen shapes or more, and a pretrained encoder is slow to compile for each.
    suits_xla = False

    def count(self, model: keras.Model, batch: Batch) -> dict[str, float]:
        mask = batch["mask"]
        return {
            "examples": float(mask[:, 0].sum()),
            "target_tokens": float(mask.sum()),
            "target_slots": mask.size,
        }

    def tokens_in_a_row(self, batch: Batch) -> int:
        return batch["mask"].shape[1]


def build_body(lexicon: Lexicon, config: TrainConfig, dtype: str) -> keras.layers.Layer:
    """The body that reads this lexicon's tokens, with random weights."""
    if isinstance(lexicon, PretrainedLexicon):
        make = functools.partial(_new_backbone, lexicon.architecture, config.model.dropout, dtype)
        return PretrainedBody(make, dtype=dtype)
    assert isinstance(lexicon, OwnLexicon)
    sizes = len(lexicon.vocabulary.source), len(lexicon.vocabulary.target)
    if lexicon.body == "translator":
        return TranslatorBody(config.model, sizes, dtype=dtype)
    return StackBody(config.model, sizes[0], causal=lexicon.body == "causal", dtype=dtype)


def _new_backbone(architecture: dict[str, Any], dropout: float, dtype: str) -> keras.Model:
    """KerasHub reads an architecture only from a folder."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, pretrained.ARCHITECTURE).write_text(json.dumps(architecture))
        backbone = _keras_hub().models.Backbone
        return backbone.from_preset(folder, load_weights=False, dropout=dropout, dtype=dtype)


def _load_backbone(folder: Path) -> keras.Model:
    safetensors = import_extra("safetensors", "pretrained", "A pretrained encoder")
    try:
        return _keras_hub().models.Backbone.from_preset(str(folder), dtype="float32")
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(
            f"KerasHub cannot take the weights in {folder / pretrained.WEIGHTS}: {error}"
        ) from error


def _keras_hub() -> Any:
    return import_extra("keras_hub", "pretrained", "A pretrained encoder")
