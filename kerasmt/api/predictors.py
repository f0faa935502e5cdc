"""Use a classifier or a quality estimator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from kerasmt.api.translator import checked_texts
from kerasmt.data.batching.examples import Example
from kerasmt.data.datasets.qe import TAG_KINDS, QeSample
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder


@dataclass(frozen=True)
class Prediction:
    """A text's likeliest label."""

    label: str
    probability: float
    probabilities: Mapping[str, float]
    """Of every label."""
    cut: bool
    """Whether the text was too long, so that only its beginning and end were read."""


@dataclass(frozen=True)
class QualityEstimate:
    """A translation's quality. What the model was not taught is None.

    Tags are "OK" or "BAD", one for each word that white space separates. N words have N + 1 gaps,
    and a BAD gap is where something is missing.
    """

    score: float | None
    target_tags: Sequence[str] | None
    gap_tags: Sequence[str] | None
    source_tags: Sequence[str] | None
    cut: bool
    """Whether a side was too long. Its last words were then not read, and are tagged OK."""


class Classifier:
    """A trained classifier, ready to use. Make one with `Classifier.load`."""

    def __init__(self, run: ModelFolder) -> None:
        from kerasmt.models.heads import Predictor
        from kerasmt.tasks.classification import load

        model, self._encoder, labels = load(run)
        self._predictor = Predictor(model, run.config.batch_tokens)
        self.labels = labels.names

    @classmethod
    def load(cls, model: str | Path, checkpoint: str | int = "best", average: int = 1) -> Self:
        """Load a run, from a folder or a URL. The arguments are those of `Translator.load`."""
        return cls(ModelFolder.open(model, checkpoint, average, "classification"))

    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        """One prediction for each text, in order."""
        examples = self._encoder.encode(checked_texts(texts, "texts"))
        return list(map(self._prediction, examples, self._predictor.read(examples)))

    def _prediction(self, example: Example, output: Mapping[str, np.ndarray]) -> Prediction:
        logits = output["text"]
        weights = np.exp(logits.astype(float) - logits.max())
        probabilities = dict(zip(self.labels, (weights / weights.sum()).tolist(), strict=True))
        label = self.labels[logits.argmax()]
        return Prediction(label, probabilities[label], probabilities, bool(example["cut"]))


class QualityEstimator:
    """A trained quality estimator, ready to use. Make one with `QualityEstimator.load`."""

    def __init__(self, run: ModelFolder) -> None:
        from kerasmt.models.heads import Predictor
        from kerasmt.tasks.quality import load

        model, self._encoder, self._taught, self._thresholds = load(run)
        self._predictor = Predictor(model, run.config.batch_tokens)

    @classmethod
    def load(cls, model: str | Path, checkpoint: str | int = "best", average: int = 1) -> Self:
        """Load a run, from a folder or a URL. The arguments are those of `Translator.load`."""
        return cls(ModelFolder.open(model, checkpoint, average, "quality"))

    def predict(self, sources: Iterable[str], translations: Iterable[str]) -> list[QualityEstimate]:
        """One estimate for each pair, in order."""
        sources = checked_texts(sources, "sources")
        translations = checked_texts(translations, "translations")
        if len(sources) != len(translations):
            raise UserError(
                f"There are {len(sources)} sources, but {len(translations)} translations."
            )
        pairs = zip(sources, translations, strict=True)
        judged = [QeSample(source.split(), translation.split()) for source, translation in pairs]
        examples = self._encoder.encode(judged)
        return list(map(self._estimate, judged, examples, self._predictor.read(examples)))

    def _estimate(
        self, pair: QeSample, example: Example, output: Mapping[str, np.ndarray]
    ) -> QualityEstimate:
        words = len(pair.translation)
        counts = {"target": words, "gap": words + 1, "source": len(pair.source)}
        tags = {}
        for kind in self._taught.tag_kinds:
            column, threshold = TAG_KINDS.index(kind), self._thresholds[kind]
            logits = output["tokens"][np.flatnonzero(example["places"][:, column]), column]
            found = np.where(logits >= np.log(threshold / (1 - threshold)), "BAD", "OK").tolist()
            tags[kind] = found + ["OK"] * (counts[kind] - len(found))  # Words that were cut off.
        score = float(self._taught.scores_of(output["text"][0])) if self._taught.score else None
        target, gaps, source = map(tags.get, TAG_KINDS)
        return QualityEstimate(score, target, gaps, source, bool(example["cut"]))
