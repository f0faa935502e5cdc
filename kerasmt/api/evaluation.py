"""Measure a model on a test set, or compare two."""

import importlib.util
import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kerasmt.api.evaluator import TOKEN_METRICS, Evaluator
from kerasmt.api.task_evaluation import evaluate_task
from kerasmt.config.base import validate
from kerasmt.config.data import ReadingConfig
from kerasmt.config.decoding import DecodingConfig
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.data.readers import Pair, read_pairs
from kerasmt.decoding.ctranslate2_engine import is_export
from kerasmt.errors import UserError
from kerasmt.metrics.significance import Estimate, estimate
from kerasmt.metrics.text_metrics import METRICS, check_metrics
from kerasmt.runs.locate import locate
from kerasmt.runs.stored import StoredRun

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
    if isinstance(options.get("baseline"), Path):
        options["baseline"] = str(options["baseline"])
    config = validate(EvaluationConfig, {"model": str(model), "test": test, **options})
    folder = locate(config.model, config.checkpoint, config.average)
    if not is_export(folder):
        run = StoredRun.open(folder, config.checkpoint, config.average)
        if run.config.task != "translation":
            return evaluate_task(run, config)
    return _evaluate_translation(config)


def _evaluate_translation(config: EvaluationConfig) -> dict[str, Any]:
    # All that can be refused is, before TensorFlow starts.
    candidates = _candidates(config)
    metrics = _choose_metrics(config, candidates)
    pairs = _read_test_set(config, candidates[0].languages)
    if config.baseline is not None and len(pairs) < _FEWEST_TO_COMPARE:
        logger.warning("%d test sentences are too few to trust the p-values.", len(pairs))

    text_metrics = [name for name in metrics if name in METRICS]
    measured = [candidate.measure(pairs, metrics) for candidate in candidates]
    estimates: list[dict[str, Estimate]] = [{} for _ in candidates]
    if text_metrics:
        references = [pair.target for pair in pairs]
        _warn_of_unfair_references(references, measured[0].outputs, config, text_metrics)
        # The baseline goes first, as in sacreBLEU.
        outputs = [one.outputs for one in reversed(measured)]
        estimates = estimate(outputs, references, text_metrics, config.tokenize)[::-1]

    result, *others = (
        one.figures | _text_figures(found) | candidate.describe(pairs)
        for candidate, one, found in zip(candidates, measured, estimates, strict=True)
    )
    result |= {"test": list(config.test), "sentences": len(pairs)}
    return result | _comparison(estimates[0], others[0]) if others else result


def _candidates(config: EvaluationConfig) -> list[Evaluator]:
    """The model, and then the baseline if there is one."""
    options = config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
    choices = [(config.model, config.checkpoint, config.average)]
    if config.baseline is not None:
        choices.append((config.baseline, config.baseline_checkpoint, 1))
    elif "baseline_checkpoint" in config.model_fields_set:
        raise UserError("--baseline-checkpoint needs --baseline, which may be the same run.")
    return [Evaluator(*choice, config.tag, options) for choice in choices]


def _choose_metrics(config: EvaluationConfig, candidates: Sequence[Evaluator]) -> list[str]:
    metrics = list(config.metrics or (*TOKEN_METRICS, *METRICS))
    if not config.metrics and importlib.util.find_spec("rouge_score") is None:
        logger.info('ROUGE is left out. For it, run in a checkout: pip install ".[rouge]"')
        metrics.remove("rouge")
    text_metrics = [name for name in metrics if name not in TOKEN_METRICS]
    check_metrics(text_metrics, config.tokenize)
    asked_of_tokens = [name for name in config.metrics if name in TOKEN_METRICS]
    for candidate in candidates:
        if asked_of_tokens and candidate.is_export:
            raise UserError(
                f"{candidate.name} is an export, which has only the text metrics. "
                f"For {asked_of_tokens[0]}, give the run's folder."
            )
    if config.baseline is not None and not text_metrics:
        raise UserError("--baseline compares translations. Add a text metric, such as bleu.")
    return metrics


def _read_test_set(config: EvaluationConfig, languages: tuple[str, ...]) -> list[Pair]:
    """Every pair, uncleaned. Where a file names its languages, the model's pick the sides."""
    options = ReadingConfig(**config.model_dump(include=set(ReadingConfig.model_fields)))
    assumed = languages and not (config.languages or config.columns)
    if assumed:
        options = options.model_copy(update={"languages": languages})
    try:
        pairs = list(read_pairs(config.test, options))
    except UserError as error:
        if assumed and "--languages" in str(error):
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
