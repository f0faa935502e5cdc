"""Confidence intervals of text metrics, and whether two systems really differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import cast

import numpy as np
from sacrebleu.significance import PairedTest, Result, estimate_ci

from kerasmt.metrics.text_metrics import rouge_by_sentence, sacrebleu_metrics

_RESAMPLES, _FEWEST_RESAMPLES = 1000, 100
# sacreBLEU holds all resamples at once, at about 100 bytes for each sentence drawn.
_MOST_DRAWS = 10_000_000
_ROUGE_SEED = 12345


@dataclass(frozen=True)
class Estimate:
    """One system's score on one metric."""

    score: float
    interval: tuple[float, float]
    """The 95% bootstrap confidence interval."""
    signature: str
    p_value: float | None
    """Of the difference from the first system, by the paired bootstrap; None for the first."""


def estimate(
    systems: Sequence[Sequence[str]],
    references: Sequence[str],
    metrics: Sequence[str],
    tokenize: str | None = None,
) -> list[dict[str, Estimate]]:
    """For each system's outputs, the scores of `score_texts` with their uncertainty."""
    resamples = min(_RESAMPLES, max(_FEWEST_RESAMPLES, _MOST_DRAWS // len(references)))
    columns = _sacrebleu_columns(systems, references, metrics, tokenize, resamples)
    if "rouge" in metrics:
        columns |= _rouge_columns(systems, references, resamples)
    return [
        {name: _settle_tie(column[index], column[0]) for name, column in columns.items()}
        for index in range(len(systems))
    ]


def _settle_tie(system: Estimate, first: Estimate) -> Estimate:
    """The bootstrap counts resamples strictly above the difference, so equals look significant."""
    tied = system.p_value is not None and system.score == first.score
    return replace(system, p_value=1.0) if tied else system


def _sacrebleu_columns(
    systems: Sequence[Sequence[str]],
    references: Sequence[str],
    metrics: Sequence[str],
    tokenize: str | None,
    resamples: int,
) -> dict[str, list[Estimate]]:
    named = [(str(index), outputs) for index, outputs in enumerate(systems)]
    columns = {}
    for name, metric in sacrebleu_metrics(references, metrics, tokenize).items():
        test = PairedTest(named, {name: metric}, [references], "bs", n_samples=resamples)
        signatures, results = test()
        [(title, signature)] = signatures.items()
        columns[name] = [
            _from_result(cast(Result, result), signature.format()) for result in results[title]
        ]
    return columns


def _rouge_columns(
    systems: Sequence[Sequence[str]], references: Sequence[str], resamples: int
) -> dict[str, list[Estimate]]:
    """sacreBLEU's test, for a metric that it lacks and that is a plain mean over sentences."""
    scores = [rouge_by_sentence(outputs, references) for outputs in systems]
    count = len(references)
    draws = np.random.default_rng(_ROUGE_SEED).integers(count, size=(resamples, count))
    signature = (
        f"nrefs:1|bs:{resamples}|seed:{_ROUGE_SEED}|measure:f1|case:lc|tok:unicode|stem:no"
        f"|rouge-score:{version('rouge-score')}"
    )
    columns: dict[str, list[Estimate]] = {name: [] for name in scores[0]}
    for index, system in enumerate(scores):
        for name, values in system.items():
            p_value = _paired_p_value(values - scores[0][name], draws) if index else None
            result = Result(values.mean(), p_value, *estimate_ci(values[draws].mean(axis=1)))
            columns[name].append(_from_result(result, signature))
    return columns


def _paired_p_value(differences: np.ndarray, draws: np.ndarray) -> float:
    """From differences [sentences] and resampled sentence numbers [resamples, sentences]."""
    resampled = np.abs(differences[draws].mean(axis=1))
    beyond = np.sum(resampled - resampled.mean() > abs(differences.mean()))
    return float(beyond + 1) / (len(draws) + 1)


def _from_result(result: Result, signature: str) -> Estimate:
    mean, margin = float(cast(float, result.mean)), float(cast(float, result.ci))
    return Estimate(float(result.score), (mean - margin, mean + margin), signature, result.p_value)
