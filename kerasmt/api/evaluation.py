"""Measure a model on a test set, or compare two."""

import importlib.util
import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kerasmt.api.evaluator import TOKEN_METRICS, Evaluator
from kerasmt.config.base import flag, validate
from kerasmt.config.data import ReadingConfig
from kerasmt.config.decoding import WeightsChoice
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.config.tasks import TASKS
from kerasmt.data.readers import Pair, Reading, read, read_pairs
from kerasmt.errors import LanguageError, UserError
from kerasmt.metrics.significance import Estimate, estimate
from kerasmt.metrics.text_metrics import METRICS, check_metrics
from kerasmt.models.folder import ModelFolder
from kerasmt.reporting.figures import finite_or_none

SIGNIFICANCE_LEVEL = 0.05
# Resamples of very few sentences hardly vary, so that any difference looks significant.
_FEWEST_TO_COMPARE = 30

logger = logging.getLogger("kerasmt")


def evaluate_model(
    model: str | Path, test: str | Path | Sequence[str | Path], **options: Any
) -> dict[str, Any]:
    """Score a run or a CTranslate2 export, and return what `kerasmt evaluate --json` prints.

    Args:
        model: such as "checkpoints/RUN".
        test: the files of a corpus, as for training.
        **options: the command's, such as `metrics=["bleu"]`, `beam=1` or `baseline=OTHER_MODEL`.
    """
    options = {name: str(one) if isinstance(one, Path) else one for name, one in options.items()}
    config = validate(EvaluationConfig, {"model": str(model), "test": test, **options})
    folder = ModelFolder.open(config.model, config.checkpoint, config.average)
    kind = TASKS[folder.config.task]
    measure = _measure_translations if kind.translates else _measure_task
    figures = measure(folder, config)
    return finite_or_none(figures | _weights_of(folder) | {"test": config.test})


def _weights_of(folder: ModelFolder) -> dict[str, Any]:
    checkpoint = "export" if folder.export_format else folder.choice.checkpoint
    return {"model": folder.choice.model, "checkpoint": checkpoint, "steps": folder.steps}


def _reading(config: EvaluationConfig) -> ReadingConfig:
    return ReadingConfig(**config.model_dump(include=set(ReadingConfig.model_fields)))


def _measure_task(folder: ModelFolder, config: EvaluationConfig) -> dict[str, Any]:
    task = folder.config.task
    useful = {"test", *WeightsChoice.model_fields, *ReadingConfig.model_fields} - TASKS[task].unused
    if useless := sorted(config.model_fields_set - useful):
        raise UserError(f"{flag(useless[0])} means nothing for {TASKS[task].title}. Leave it out.")
    from kerasmt.tasks.table import TASK_CLASSES

    return TASK_CLASSES[task].evaluate(folder, config.test, _reading(config)) | {"task": task}


def _measure_translations(folder: ModelFolder, config: EvaluationConfig) -> dict[str, Any]:
    # All that can be refused is, before TensorFlow starts.
    folders = [folder, *_baseline(config)]
    languages = _direction(folders, config)
    evaluators = [Evaluator(one, config, languages) for one in folders]
    metrics = _choose_metrics(config, evaluators)
    pairs = _read_test_set(config, evaluators[0].languages)
    if config.baseline is not None and len(pairs) < _FEWEST_TO_COMPARE:
        logger.warning("%d test sentences are too few to trust the p-values.", len(pairs))

    text_metrics = [name for name in metrics if name in METRICS]
    measured = [evaluator.measure(pairs, metrics) for evaluator in evaluators]
    estimates: list[dict[str, Estimate]] = [{} for _ in evaluators]
    if text_metrics:
        references = [pair.target for pair in pairs]
        _warn_of_unfair_references(references, measured[0].outputs, config, text_metrics)
        # The baseline goes first, as in sacreBLEU.
        outputs = [one.outputs for one in reversed(measured)]
        estimates = estimate(outputs, references, text_metrics, config.tokenize)[::-1]

    result, *others = (
        one.figures
        | _text_figures(found)
        | evaluator.describe(pairs)
        | _weights_of(evaluator.folder)
        for evaluator, one, found in zip(evaluators, measured, estimates, strict=True)
    )
    result |= {"sentences": len(pairs)}
    return result | _comparison(estimates[0], others[0]) if others else result


def _baseline(config: EvaluationConfig) -> list[ModelFolder]:
    if config.baseline is not None:
        return [ModelFolder.open(config.baseline, config.baseline_checkpoint, 1, "translation")]
    if "baseline_checkpoint" in config.model_fields_set:
        raise UserError("--baseline-checkpoint needs --baseline, which may be the same run.")
    return []


def _direction(folders: Sequence[ModelFolder], config: EvaluationConfig) -> Sequence[str]:
    """What published models translate: --languages, or else a model's own, or the test file's."""
    vocabularies = [folder.vocabulary for folder in folders]
    known = [one.tag_languages.get(config.tag or "") or one.languages for one in vocabularies]
    languages = next(filter(None, [config.languages, *known]), ())
    if languages or not any(one.directions for one in vocabularies):
        return languages
    reading = Reading(config.test, _reading(config))
    next(read(reading), None)
    return reading.languages


def _choose_metrics(config: EvaluationConfig, evaluators: Sequence[Evaluator]) -> list[str]:
    metrics = list(config.metrics or (*TOKEN_METRICS, *METRICS))
    if not config.metrics and importlib.util.find_spec("rouge_score") is None:
        logger.info('ROUGE is left out. For it, run in a checkout: pip install ".[rouge]"')
        metrics.remove("rouge")
    text_metrics = [name for name in metrics if name not in TOKEN_METRICS]
    check_metrics(text_metrics, config.tokenize)
    asked_of_tokens = [name for name in config.metrics if name in TOKEN_METRICS]
    for evaluator in evaluators:
        if asked_of_tokens and evaluator.folder.export_format:
            raise UserError(
                f"{evaluator.folder.choice.model} is an export, which has only the text metrics. "
                f"For {asked_of_tokens[0]}, give the run's folder."
            )
    if config.baseline is not None and not text_metrics:
        raise UserError("--baseline compares translations. Add a text metric, such as bleu.")
    return metrics


def _read_test_set(config: EvaluationConfig, languages: tuple[str, ...]) -> list[Pair]:
    """Every pair, uncleaned. Where a file names its languages, the model's pick the sides."""
    options = _reading(config)
    assumed = languages and not (config.languages or config.columns)
    if assumed:
        options = options.model_copy(update={"languages": languages})
    try:
        pairs = list(read_pairs(config.test, options))
    except LanguageError as error:
        if assumed:
            raise UserError(
                f"{error} (--languages defaults to the model's own: {' '.join(languages)}.)"
            ) from None
        raise
    if not any(pair.source.strip() and pair.target.strip() for pair in pairs):
        raise UserError(f"--test {' '.join(config.test)} holds no pair with text on both sides.")
    if blank := [pair.line for pair in pairs if not (pair.source.strip() and pair.target.strip())]:
        logger.warning(
            "Test pairs with a blank side are scored like the rest: %d, the first on line %d.",
            len(blank),
            blank[0],
        )
    return pairs


def _warn_of_unfair_references(
    references: Sequence[str],
    outputs: Sequence[str],
    config: EvaluationConfig,
    metrics: Sequence[str],
) -> None:
    tokenized = sum(line.rstrip().endswith(" .") for line in references) > len(references) / 2
    if tokenized and config.tokenize is None and "bleu" in metrics:
        logger.warning("The references look tokenized already. If so, give --tokenize none.")
    if not _all_composed(references) and _all_composed(outputs):
        logger.warning(
            "Some references are not in Unicode NFC, as the translations are, so equal words may "
            "count as wrong. --nfc normalises them."
        )


def _all_composed(lines: Sequence[str]) -> bool:
    return all(unicodedata.is_normalized("NFC", line) for line in lines)


def _text_figures(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {name: one.score for name, one in estimates.items()} | {
        "intervals": {name: list(one.interval) for name, one in estimates.items()},
        "signatures": {name: one.signature for name, one in estimates.items()},
    }


def _comparison(estimates: dict[str, Estimate], baseline: dict[str, Any]) -> dict[str, Any]:
    p_values = {name: one.p_value for name, one in estimates.items() if one.p_value is not None}
    return {
        "baseline": baseline,
        "p_values": p_values,
        "significant": {name: value < SIGNIFICANCE_LEVEL for name, value in p_values.items()},
    }
