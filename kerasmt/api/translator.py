"""Translate and score with a trained run or an export."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from kerasmt.config.decoding import MAX_BEAM, DecodingConfig
from kerasmt.decoding.ctranslate2_engine import is_export, load_export
from kerasmt.errors import UserError
from kerasmt.runs.locate import locate
from kerasmt.runs.stored import StoredRun
from kerasmt.text.flags import Audit
from kerasmt.text.raw import RawTranslator, Translation
from kerasmt.text.scoring import PairScore, score_pairs


def load_text_translator(
    model: str | Path, checkpoint: str | int = "best", average: int = 1
) -> tuple[RawTranslator, DecodingConfig]:
    """What a MODEL argument names, and its default settings. An export needs no TensorFlow."""
    folder = locate(model, checkpoint, average)
    if is_export(folder):
        if (checkpoint, average) != ("best", 1):
            raise UserError(
                f"{model} is an export, with one set of weights. "
                "--checkpoint and --average need the run's folder."
            )
        engine, vocabulary, config = load_export(folder)
        return RawTranslator(engine, vocabulary), config

    StoredRun.open(folder, checkpoint, average, "translation")  # Refuses before TensorFlow starts.

    from kerasmt.api.models import load_model
    from kerasmt.decoding.keras_engine import KerasEngine

    loaded = load_model(folder, checkpoint, average)
    return RawTranslator(KerasEngine(loaded.model), loaded.vocabulary), loaded.config.decoding


class Translator:
    """A trained model, ready to use. Make one with `Translator.load`.

    The methods take any field of `DecodingConfig` as a keyword, such as `beam=1`. The defaults
    are the ones stored with the model, in `config`. `tag` is one of the tags of its training.
    """

    def __init__(self, translator: RawTranslator, config: DecodingConfig) -> None:
        self._translator = translator
        self.config = config

    @classmethod
    def load(cls, model: str | Path, checkpoint: str | int = "best", average: int = 1) -> Self:
        """Load a run or a CTranslate2 export, from a folder or a URL.

        Args:
            model: such as "checkpoints/RUN".
            checkpoint: "best", "latest" or a step.
            average: average the weights of this many of the best or latest checkpoints.
        """
        return cls(*load_text_translator(model, checkpoint, average))

    def translate(
        self, lines: Iterable[str], *, tag: str | None = None, **options: Any
    ) -> list[str]:
        """One translation for each line, in order."""
        return [found[0].text for found in self.n_best(lines, 1, tag=tag, **options)]

    def n_best(
        self, lines: Iterable[str], count: int, *, tag: str | None = None, **options: Any
    ) -> list[list[Translation]]:
        """For each line, up to `count` different translations with their scores, best first."""
        if not 1 <= count <= MAX_BEAM:
            raise UserError(f"count cannot be {count}: it should be from 1 to {MAX_BEAM}.")
        lines = checked_texts(lines, "lines")
        results = self._translator.search(lines, self.config.with_options(options), tag, count)
        audit = Audit()
        for line, result in zip(lines, results, strict=True):
            audit.check(line, result)
        audit.report()
        return [result.translations for result in results]

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        tag: str | None = None,
        **options: Any,
    ) -> list[PairScore]:
        """How likely each target is as the translation of its source, in all and by token."""
        sources, targets = checked_texts(sources, "sources"), checked_texts(targets, "targets")
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} sources, but {len(targets)} targets.")
        pairs = list(zip(sources, targets, strict=True))
        engine, vocabulary = self._translator.engine, self._translator.vocabulary
        return score_pairs(engine, vocabulary, pairs, self.config.with_options(options), tag)


def checked_texts(texts: Iterable[str], name: str) -> list[str]:
    if isinstance(texts, str):
        raise UserError(f"{name} should be a list of strings. Put a single one in brackets.")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"{name}[{index}] should be a string, not {text!r}.")
    return texts
