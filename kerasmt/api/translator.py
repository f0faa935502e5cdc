"""Translate and score with a trained run or an export."""

import copy
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kerasmt.api.engines import load_engine
from kerasmt.config.base import validate
from kerasmt.config.decoding import MAX_BEAM, DecodingConfig, EngineChoice, EngineName, Quantization
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import ModelClass
from kerasmt.text.flags import FlagSummary
from kerasmt.text.options import TextOptions
from kerasmt.text.pipeline import translate
from kerasmt.text.raw import RawTranslator, Translation
from kerasmt.text.scoring import PairScore, score_pairs
from kerasmt.text.search import Search
from kerasmt.text.spelling import Alphabet

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer


class Translator:
    """A trained model, ready to use. Make one with `load` or `from_model`.

    The methods take any field of `DecodingConfig` as a keyword, such as `beam=1`. The defaults
    are the ones stored with the model, in `config`. `tag` is one of the tags of its training.
    """

    def __init__(self, translator: RawTranslator, config: DecodingConfig) -> None:
        self._translator, self.config = translator, config
        self.vocabulary = translator.vocabulary
        self._alphabet, self._text = Alphabet(self.vocabulary), TextOptions()
        self._model = RawTranslator(translator.engine, self.vocabulary, self._alphabet.decode)

    @classmethod
    def load(
        cls,
        model: str | Path | Sequence[str | Path],
        checkpoint: str | int = "best",
        average: int = 1,
        *,
        model_class: ModelClass = None,
        languages: Sequence[str] | None = None,
        engine: EngineName = "tensorflow",
        quantization: Quantization = "float32",
        **text_options: Any,
    ) -> Self:
        """Load a run, a CTranslate2 export or a published model, from a folder or a URL.

        Args:
            model: such as "checkpoints/RUN" or "hf://google-t5/t5-small". A list of models that
                share a vocabulary is an ensemble, with the first one's decoding defaults.
            checkpoint: "best", "latest" or a step.
            average: average the weights of this many of the best or latest checkpoints.
            model_class: the subclass of `Transformer` that it was trained as, if any.
            languages: (source, target), or () for the model's own. With None, a model of several
                directions loads too, for `towards` to give it one.
            engine: "ctranslate2" converts the model into the cache, and cannot sample. "auto" takes
                that where it can, as the commands do. An export always runs on CTranslate2.
            quantization: "int8" or "float32", for that conversion.
            **text_options: those of `using`, such as `glossary="terms.tsv"`.
        """
        choice = validate(EngineChoice, {"engine": engine, "quantization": quantization})
        if not (models := [model] if isinstance(model, str | PathLike) else list(model)):
            raise UserError("An ensemble needs at least one model.")
        folders = [ModelFolder.open(one, checkpoint, average, "translation") for one in models]
        own = folders[0].vocabulary
        vocabulary = own if languages is None else own.towards(languages)
        # A wrong glossary is refused before the model loads.
        text = TextOptions().changed(vocabulary, **text_options)
        raw = RawTranslator(load_engine(folders, choice, model_class), vocabulary)
        loaded = cls(raw, folders[0].config.decoding)
        loaded._text = text
        return loaded

    @classmethod
    def from_model(
        cls, model: "Transformer", vocabulary: Vocabulary, config: DecodingConfig | None = None
    ) -> Self:
        """Translate with a model in memory, whose weights are read anew at each call."""
        from kerasmt.decoding.keras_engine import KerasEngine

        if not model.fits(vocabulary):
            raise UserError("The model was made for a vocabulary of another size than this one.")
        return cls(RawTranslator(KerasEngine(model), vocabulary), config or DecodingConfig())

    def using(self, **text_options: Any) -> Self:
        """The same model with other ways of treating text. Options that are left out stay.

        Args:
            glossary: a file of terms, or a dict from each term to its translation.
            memory: the files of a corpus, or a dict from each segment to its translation.
            protect: regular expressions for text that is to be copied.
            raw: give each line straight to the model.
            tag: the tag whose languages pick the sides of those files, in a model with tags.
        """
        other = copy.copy(self)
        other._text = self._text.changed(self.vocabulary, **text_options)
        return other

    def towards(self, languages: Sequence[str]) -> Self:
        """The same model, translating (source, target). A glossary and a memory stay."""
        raw = RawTranslator(self._translator.engine, self.vocabulary.towards(languages))
        other = type(self)(raw, self.config)
        other._text = self._text
        return other

    @property
    def languages(self) -> tuple[str, ...]:
        """The source's and the target's; none if they are unknown or depend on the tag."""
        return self.vocabulary.languages

    def translate(
        self, lines: Iterable[str], *, tag: str | None = None, **options: Any
    ) -> list[str]:
        """One translation for each line, in order. Text cannot carry flags, so they are logged."""
        results, summary = self.results(lines, tag=tag, **options), FlagSummary()
        for result in results:
            summary.add(result.flags)
        summary.log()
        return [result.text for result in results]

    def results(
        self, lines: Iterable[str], *, tag: str | None = None, **options: Any
    ) -> list[Translation]:
        """Each line's best translation, with its score and flags."""
        return [found[0] for found in self.n_best(lines, 1, tag=tag, **options)]

    def n_best(
        self, lines: Iterable[str], count: int, *, tag: str | None = None, **options: Any
    ) -> list[list[Translation]]:
        """For each line, up to `count` different translations with their scores, best first."""
        if not 1 <= count <= MAX_BEAM:
            raise UserError(f"count cannot be {count}: it should be from 1 to {MAX_BEAM}.")
        lines, config = checked_texts(lines, "lines"), self.config.with_options(options)
        if self._text.raw:
            return self._translator.search(lines, config, tag, count)
        return translate(lines, Search(self._model, self._alphabet, config, tag, count), self._text)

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
        config = self.config.with_options(options)
        return score_pairs(self._translator.engine, self.vocabulary, pairs, config, tag)


def checked_texts(texts: Iterable[str], name: str) -> list[str]:
    if isinstance(texts, str):
        raise UserError(f"{name} should be a list of strings. Put a single one in brackets.")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"{name}[{index}] should be a string, not {text!r}.")
    return texts
