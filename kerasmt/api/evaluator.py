"""One model under evaluation: a run's checkpoint, or a CTranslate2 export."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from kerasmt.api.translator import Translator, load_text_translator
from kerasmt.config.decoding import DecodingConfig
from kerasmt.data.batching.loader import SequenceLoader
from kerasmt.data.parallel.overlap import SeenSources
from kerasmt.data.readers import Pair
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.decoding.ctranslate2_engine import is_export
from kerasmt.models.export_description import Description
from kerasmt.reporting.console.terminal import on_terminal
from kerasmt.runs.folder import SEEN_SOURCES, TOKENIZER
from kerasmt.runs.locate import locate
from kerasmt.runs.stored import StoredRun
from kerasmt.text.raw import Engine, Hypothesis, Ids, RawTranslator
from kerasmt.text.scoring import MAX_SCORED_LENGTH

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer

TOKEN_METRICS = ("loss", "perplexity", "accuracy")

logger = logging.getLogger("kerasmt")


class Measurement(NamedTuple):
    figures: dict[str, Any]
    """The token metrics."""
    outputs: list[str]
    """The translations, if a text metric needs them."""


class Evaluator:
    """Making one checks the folder and the options. Only `measure` needs TensorFlow."""

    def __init__(
        self, name: str, checkpoint: str, average: int, tag: str | None, options: Mapping[str, Any]
    ) -> None:
        self.name = name
        self._choice, self._tag = (checkpoint, average), tag
        self._folder = locate(name, checkpoint, average)
        self.is_export = is_export(self._folder)
        self._steps: Sequence[int]
        if self.is_export:
            self._export, defaults = load_text_translator(self._folder, checkpoint, average)
            self._steps = Description.load(self._folder).steps
        else:
            run = StoredRun.open(self._folder, checkpoint, average, "translation")
            defaults, self._steps = run.config.decoding, run.steps
        self._decoding = defaults.with_options(options)
        self._vocabulary = Vocabulary.load(self._folder / TOKENIZER)
        self._vocabulary.tag_ids(tag)  # Refuses a wrong or missing tag.

    @property
    def languages(self) -> tuple[str, ...]:
        """The source's and the target's, for the chosen tag; none if they are unknown."""
        vocabulary = self._vocabulary
        return vocabulary.tag_languages.get(self._tag or "") or vocabulary.languages

    def measure(self, pairs: Sequence[Pair], metrics: Sequence[str]) -> Measurement:
        """Run the model, as far as `metrics` call for."""
        figures: dict[str, Any] = {}
        if self.is_export:
            engine = self._export.engine
        else:
            from kerasmt.api.models import load_model
            from kerasmt.decoding.keras_engine import KerasEngine

            loaded = load_model(self._folder, *self._choice)
            self._steps = loaded.steps  # A run that is still training may have moved on.
            engine = KerasEngine(loaded.model)
            if set(metrics) & set(TOKEN_METRICS):
                figures = self._token_metrics(loaded.model, pairs)
        wants_text = set(metrics) - set(TOKEN_METRICS)
        return Measurement(figures, self._translate(engine, pairs) if wants_text else [])

    def describe(self, pairs: Sequence[Pair]) -> dict[str, Any]:
        """What was measured, and how many of the test sources it had been trained on."""
        seen, path = None, self._folder / SEEN_SOURCES
        if path.is_file():
            seen = SeenSources.load(path).count(p.source for p in pairs if p.source.strip())
        return {
            "seen_in_training": seen,
            "model": self.name,
            "checkpoint": "export" if self.is_export else self._choice[0],
            "steps": list(self._steps),
            "tag": self._tag,
            "decoding": self._decoding.model_dump(),
        }

    def _translate(self, engine: Engine, pairs: Sequence[Pair]) -> list[str]:
        logger.info("Translating %s sentences with %s.", f"{len(pairs):,}", self.name)
        with tqdm(
            total=len(pairs), unit=" sentences", leave=False, disable=not on_terminal()
        ) as bar:
            text = RawTranslator(_Counting(engine, bar), self._vocabulary)
            sources = [pair.source for pair in pairs]
            return Translator(text, self._decoding).translate(sources, tag=self._tag)

    def _token_metrics(self, model: "Transformer", pairs: Sequence[Pair]) -> dict[str, Any]:
        from kerasmt.training.measuring import mean_token_metrics

        sources = self._vocabulary.encode_source([pair.source.strip() for pair in pairs], self._tag)
        targets = self._vocabulary.encode_target([pair.target.strip() for pair in pairs])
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
        finite = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        return finite | {"loss_sentences": len(kept)}


class _Counting:
    """An engine that moves a progress bar."""

    def __init__(self, engine: Engine, bar: tqdm) -> None:
        self._engine, self._bar = engine, bar
        self.score = engine.score

    def search(
        self, sources: Sequence[Ids], config: DecodingConfig, banned: Ids = ()
    ) -> list[list[Hypothesis]]:
        found = self._engine.search(sources, config, banned)
        self._bar.update(len(sources))
        return found
