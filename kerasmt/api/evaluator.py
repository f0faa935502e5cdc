"""One translation model under evaluation."""

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from kerasmt.api.translator import Translator
from kerasmt.config.decoding import DecodingConfig
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.data.batching.loader import SequenceLoader
from kerasmt.data.parallel.overlap import SeenSources
from kerasmt.data.readers import Pair
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import check_class_given, load_transformer
from kerasmt.reporting.console.terminal import on_terminal
from kerasmt.runs.folder import SEEN_SOURCES
from kerasmt.text.checks import shares_kept
from kerasmt.text.engine import in_batches
from kerasmt.text.flags import FlagSummary
from kerasmt.text.options import TextOptions
from kerasmt.text.raw import Translation
from kerasmt.text.scoring import MAX_SCORED_LENGTH

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer

TOKEN_METRICS = ("loss", "perplexity", "accuracy")

logger = logging.getLogger("kerasmt")


class Measurement(NamedTuple):
    figures: dict[str, Any]
    """The token metrics, and what the translations kept of their sources."""
    outputs: list[str]
    """The translations, if a text metric needs them."""


class Evaluator:
    """Making one checks the options against the folder. Only `measure` needs TensorFlow."""

    def __init__(
        self, folder: ModelFolder, config: EvaluationConfig, languages: Sequence[str] = ()
    ) -> None:
        """`languages` give a published model its direction."""
        self.folder, self._tag = folder, config.tag
        check_class_given(folder.config.model_class, config.model_class, folder.choice.model)
        # One flag serves the model and its baseline, of which only one may need it.
        self._model_class = folder.config.model_class and config.model_class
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
        if self.folder.export_format:
            translator = Translator.load(self.folder.path, languages=self._vocabulary.languages)
        else:
            model, _ = load_transformer(self.folder, self._model_class)
            translator = Translator.from_model(model, self._vocabulary, self.folder.config.decoding)
            if set(metrics) & set(TOKEN_METRICS):
                figures = self._token_metrics(model, pairs)
        if not set(metrics) - set(TOKEN_METRICS):
            return Measurement(figures, [])
        results = self._translate(translator.using(**vars(self._text)), pairs)
        outputs = [result.text for result in results]
        kept = shares_kept([pair.source for pair in pairs], outputs, self._text.glossary)
        flagged = sum(bool(result.flags) for result in results)
        return Measurement(figures | {"kept": kept, "flagged": flagged}, outputs)

    def describe(self, pairs: Sequence[Pair]) -> dict[str, Any]:
        """How it translated, and how many of the test sources it had been trained on."""
        seen, path = None, self.folder.path / SEEN_SOURCES
        if path.is_file():
            seen = SeenSources.load(path).count(p.source for p in pairs if p.source.strip())
        return {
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

        logger.info(
            "Translating %s sentences with %s.", f"{len(pairs):,}", self.folder.choice.model
        )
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
