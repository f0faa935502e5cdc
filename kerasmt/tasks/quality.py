"""Quality estimation: judging a machine translation without a reference."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import keras

from kerasmt.config.data import ReadingConfig
from kerasmt.config.model import ModelConfig
from kerasmt.data.batching.examples import ExampleLoader, count_cut, hold_out
from kerasmt.data.datasets.qe import TAG_KINDS, QeSample, find_files, read_qe_samples
from kerasmt.data.datasets.qe_examples import Annotations, PairEncoder
from kerasmt.data.tokenization.encoder_tokenizer import EncoderTokenizer, load_encoder_tokenizer
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.models.heads import TextModel
from kerasmt.models.weights import load_into
from kerasmt.runs.folder import RunFolder
from kerasmt.tasks.backbone_task import BackboneTask, build_backbone
from kerasmt.tasks.inputs import qe_files
from kerasmt.tasks.quality_objective import PREFIXES, QualityObjective
from kerasmt.training.measuring import Meter
from kerasmt.training.objectives import Objective

logger = logging.getLogger("kerasmt")
_UNTUNED_THRESHOLD = 0.5


class QualityTask(BackboneTask):
    own_backbone = "translator"

    def prepare(self, saved: Path | None, start: Path | None) -> None:
        config, (files, valid_files) = self.config, qe_files(self.config)
        train = read_qe_samples(files, config.encoding)
        if valid_files:
            self._valid = read_qe_samples(valid_files, config.encoding)
        else:
            train, self._valid = hold_out(train, config.hold_out, files["mt"])
        self._taught = (
            Annotations.load(saved) if saved else Annotations.found_in(train, list(files))
        )
        figures = _measurable(self._taught, self._valid[0], (valid_files or files)["mt"])
        if config.best_metric not in figures:
            wanted, given = config.best_metric, ", ".join(figures)
            raise UserError(f"--best-metric is {wanted}, but this data gives only {given}.")
        if not (saved or start):
            logger.warning("From scratch, an estimator learns little. See --init-from.")
        sources, translations = (
            [" ".join(getattr(one, side)) for one in train] for side in ("source", "translation")
        )
        self.tokenizer = self.find_tokenizer(saved, start, sources, translations)
        encoder = PairEncoder(self.tokenizer, config.max_length, self._taught)
        examples, valid_examples = encoder.encode(train), encoder.encode(self._valid)
        self.make_loaders(examples, valid_examples)
        learned = [f"the score in .{self._taught.score}"] if self._taught.score else []
        learned += [f"{kind} tags" for kind in self._taught.tag_kinds]
        self.summary = (
            f"{files['mt']}: {len(train):,} translations, with {', '.join(learned)}\n"
            f"Validation: {len(self._valid):,} translations{'' if valid_files else ', held out'}\n"
            f"Cut to {encoder.limit} tokens a side: {count_cut(examples):,}, and "
            f"{count_cut(valid_examples):,} in validation"
        )

    def save_tokenizer(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        self._taught.save(folder)

    def build(self, dtype: str) -> tuple[keras.Model, Objective]:
        objective = QualityObjective(self._taught, self._valid, self.config.quality.bad_weight)
        return _new_model(self.tokenizer, self.config.model, dtype), objective

    def weights_of_its_kind(self, model: TextModel, run: ModelFolder) -> tuple[list, list]:
        return model.weights, load(run)[0].weights

    @staticmethod
    def evaluate(run: ModelFolder, files: Sequence[str], reading: ReadingConfig) -> dict[str, Any]:
        """The figures at the model's own thresholds, which a test set must not move."""
        taught = Annotations.load(run.tokenizer_folder)
        found = find_files(files, taught.score or "none", score_needed=not taught.tag_kinds)
        samples = read_qe_samples(found, reading.encoding)
        _measurable(taught, samples[0], found["mt"])
        model, encoder, _, thresholds = load(run)
        objective = QualityObjective(taught, samples, run.config.quality.bad_weight, thresholds)
        examples = encoder.encode(samples)
        loader = ExampleLoader(examples, run.config.batch_tokens)
        figures = objective.summarize(Meter(model, objective).sums(loader))
        return figures | {"translations": len(samples), "cut": count_cut(examples)}


def load(run: ModelFolder) -> tuple[TextModel, PairEncoder, Annotations, dict[str, float]]:
    tokenizer = load_encoder_tokenizer(run.tokenizer_folder)
    annotations = Annotations.load(run.tokenizer_folder)
    model = _new_model(tokenizer, run.config.model, "float32")
    load_into(model, run)
    encoder = PairEncoder(tokenizer, run.config.max_length, annotations)
    return model, encoder, annotations, _thresholds(run)


def _new_model(tokenizer: EncoderTokenizer, config: ModelConfig, dtype: str) -> TextModel:
    return TextModel(build_backbone(tokenizer, config, dtype), 1, len(TAG_KINDS), name="estimator")


def _measurable(taught: Annotations, example: QeSample, name: str) -> list[str]:
    """The figures that a corpus with such judgements gives."""
    figures = ["pearson", "spearman", "rmse"] if taught.score and example.score is not None else []
    kinds = [kind for kind in taught.tag_kinds if kind in example.tags]
    figures += [PREFIXES[kind] + figure for kind in kinds for figure in ("mcc", "f1_product")]
    if not figures:
        raise UserError(f"{name} has none of the kinds of judgement that the training data has.")
    return ["loss", "mean_correlation", *figures]


def _thresholds(run: ModelFolder) -> dict[str, float]:
    """Those of each checkpoint's last validation; the mean of them where weights are averaged."""
    try:
        histories = [RunFolder(run.path).read_state(step)["validations"] for step in run.steps]
    except (OSError, ValueError) as error:
        raise UserError(
            f"A checkpoint in {run.path} is damaged ({error}). Choose another with --checkpoint."
        ) from None
    last: list[dict[str, float]] = [history[-1] if history else {} for history in histories]
    return {
        kind: fmean(figures.get(f"{prefix}threshold", _UNTUNED_THRESHOLD) for figures in last)
        for kind, prefix in PREFIXES.items()
    }
