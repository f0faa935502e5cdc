"""One system under evaluation: a model, an ensemble, or translations from elsewhere."""

import functools
import logging
import math
import operator
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from kerasmt.api.engines import check_models, load_engine
from kerasmt.api.translator import Translator
from kerasmt.config.decoding import DecodingConfig, EngineChoice
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.data.batching.loader import SequenceLoader
from kerasmt.data.files import open_file
from kerasmt.data.lines import read_lines
from kerasmt.data.parallel.overlap import SeenSources
from kerasmt.data.readers import Pair
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import load_transformer
from kerasmt.reporting.console.terminal import on_terminal
from kerasmt.runs.folder import SEEN_SOURCES
from kerasmt.text.checks import shares_kept
from kerasmt.text.engine import Engine, in_batches
from kerasmt.text.flags import FlagSummary
from kerasmt.text.options import TextOptions
from kerasmt.text.raw import RawTranslator, Translation
from kerasmt.text.scoring import MAX_SCORED_LENGTH

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer

TOKEN_METRICS = ("loss", "perplexity", "accuracy")

logger = logging.getLogger("kerasmt")


class Measurement(NamedTuple):
    figures: dict[str, Any]
    """The system's description, its token metrics, and what it kept of the sources."""
    outputs: list[str]
    """The translations, if a text metric needs them."""


def weights_of(folder: ModelFolder) -> dict[str, Any]:
    checkpoint = "export" if folder.export_format else folder.choice.checkpoint
    return {"model": folder.choice.model, "checkpoint": checkpoint, "steps": folder.steps}


def read_hypotheses(file: str, pairs: Sequence[Pair], config: EvaluationConfig) -> Measurement:
    """Another system's translations of the test set."""
    with open_file(file) as stream:
        outputs = list(read_lines(stream, file, config.encoding))
    while len(outputs) > len(pairs) and not outputs[-1].strip():
        outputs.pop()
    if len(outputs) != len(pairs):
        raise UserError(
            f"--hypotheses {file} has {len(outputs):,} lines, but the test set has "
            f"{len(pairs):,} pairs. Give one translation on each line, in the test set's order."
        )
    if config.nfc:
        outputs = [unicodedata.normalize("NFC", line) for line in outputs]
    return Measurement({"model": file}, outputs)


class Evaluator:
    """Making one checks the options against the folder. Only `measure` needs TensorFlow."""

    def __init__(
        self, folders: Sequence[ModelFolder], config: EvaluationConfig, languages: Sequence[str]
    ) -> None:
        """Several `folders` are an ensemble. `languages` give a published model its direction."""
        check_models(folders, config.model_class)
        folder, self._folders, self._tag = folders[0], folders, config.tag
        self.name = " + ".join(one.choice.model for one in folders)
        self.has_token_metrics = len(folders) == 1 and not folder.export_format
        # One flag serves all the systems, of which only some may need it.
        needs_class = any(one.config.model_class for one in folders)
        self._model_class = config.model_class if needs_class else None
        options = config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
        self._options, self._decoding = options, folder.config.decoding.with_options(options)
        self._vocabulary = folder.vocabulary
        if self._vocabulary.directions:
            self._vocabulary = self._vocabulary.towards(languages)
        self._vocabulary.tag_ids(config.tag)  # Refuses a wrong or missing tag.
        self._text = TextOptions().changed(self._vocabulary, config.tag, **config.text_options())

    @property
    def languages(self) -> tuple[str, ...]:
        """The source's and the target's, for the chosen tag; none if they are unknown."""
        vocabulary = self._vocabulary
        return vocabulary.tag_languages.get(self._tag or "") or vocabulary.languages

    def measure(self, pairs: Sequence[Pair], metrics: Sequence[str]) -> Measurement:
        """Run the model, as far as `metrics` call for."""
        figures: dict[str, Any] = {}
        engine: Engine
        if self.has_token_metrics and set(metrics) & set(TOKEN_METRICS):
            from kerasmt.decoding.keras_engine import KerasEngine

            model, _ = load_transformer(self._folders[0], self._model_class)
            engine, figures = KerasEngine(model), self._token_metrics(model, pairs)
        else:
            engine = load_engine(
                self._folders, EngineChoice(engine="tensorflow"), self._model_class
            )
        translator = Translator(RawTranslator(engine, self._vocabulary), self._decoding)
        if not set(metrics) - set(TOKEN_METRICS):
            return Measurement(figures | self._describe(pairs), [])
        results = self._translate(translator.using(**vars(self._text)), pairs)
        outputs = [result.text for result in results]
        kept = shares_kept([pair.source for pair in pairs], outputs, self._text.glossary)
        flagged = sum(bool(result.flags) for result in results)
        figures |= {"kept": kept, "flagged": flagged}
        return Measurement(figures | self._describe(pairs), outputs)

    def _describe(self, pairs: Sequence[Pair]) -> dict[str, Any]:
        """How it translated, and how many of the test sources it had been trained on."""
        seen, paths = None, [folder.path / SEEN_SOURCES for folder in self._folders]
        if all(path.is_file() for path in paths):
            known = functools.reduce(operator.or_, map(SeenSources.load, paths))
            seen = known.count(pair.source for pair in pairs if pair.source.strip())
        return weights_of(self._folders[0]) | {
            "model": self.name,
            "seen_in_training": seen,
            "tag": self._tag,
            "raw": self._text.raw,
            "decoding": self._decoding.model_dump(),
        }

    def _translate(self, translator: Translator, pairs: Sequence[Pair]) -> list[Translation]:
        def run(batch: list[int]) -> list[Translation]:
            sources = [pairs[index].source for index in batch]
            results = translator.results(sources, tag=self._tag, **self._options)
            bar.update(len(batch))
            return results

        logger.info("Translating %s sentences with %s.", f"{len(pairs):,}", self.name)
        lengths, summary = [len(pair.source) for pair in pairs], FlagSummary()
        with tqdm(total=len(pairs), unit=" lines", leave=False, disable=not on_terminal()) as bar:
            results = in_batches(run, lengths, self._decoding.batch_size)
        for result in results:
            summary.add(result.flags)
        summary.log()
        return results

    def _token_metrics(self, model: "Transformer", pairs: Sequence[Pair]) -> dict[str, Any]:
        from kerasmt.training.measuring import mean_token_metrics

        sources = self._vocabulary.encode_source([pair.source.strip() for pair in pairs], self._tag)
        targets = self._vocabulary.encode_target([pair.target.strip() for pair in pairs], self._tag)
        lengths = [max(map(len, sides)) for sides in zip(sources, targets, strict=True)]
        kept = [index for index, length in enumerate(lengths) if length <= MAX_SCORED_LENGTH]
        if len(kept) < len(pairs):
            logger.warning(
                "Loss, perplexity and accuracy leave out the pairs with over %d tokens on a side: "
                "%d of %d. The text metrics count them all.",
                *(MAX_SCORED_LENGTH, len(pairs) - len(kept), len(pairs)),
            )
        figures = dict.fromkeys(TOKEN_METRICS, math.nan)
        if kept:
            sources, targets = ([side[index] for index in kept] for side in (sources, targets))
            loader = SequenceLoader.from_ids(sources, targets, max_length=None, shuffle=False)
            figures = mean_token_metrics(model, loader)
        return figures | {"loss_sentences": len(kept)}
