"""`kerasmt evaluate MODEL --test CORPUS`: a model's scores on a test set."""

import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_model_flags
from kerasmt.config.base import validate
from kerasmt.config.evaluation import EvaluationConfig
from kerasmt.reporting.figures import title_of

_TOKEN_ROWS = {"loss": "{:.4f}", "perplexity": "{:.2f}", "accuracy": "{:.2%}"}
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
_TITLES |= {"rouge": "ROUGE-L", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2"}


# The field shadows a method that pydantic has deprecated, and pydantic would warn of that.
with warnings.catch_warnings(action="ignore", category=UserWarning):

    class EvaluateConfig(EvaluationConfig):
        """Measure a model on a test set, or compare it with a --baseline.

        Decoding options default to the model's own. They, --metrics and --baseline are for
        translation models only.
        """

        json: bool = False  # type: ignore[assignment]
        """Print one JSON object instead of a table."""


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(EvaluateConfig, arguments, "evaluate")
    config = validate(EvaluateConfig, given)

    from kerasmt.api.evaluation import evaluate_model

    given.pop("json", None)
    result = evaluate_model(**given)
    report = _task_report if "task" in result else _report
    text = json.dumps(result, indent=2) if config.json else "\n".join(report(result))
    sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))


def _task_report(result: dict[str, Any]) -> Iterator[str]:
    """The report on any model but a translator."""
    from kerasmt.metrics.classification_metrics import confusion_table

    counts = (f"{name}: {value:,}" for name, value in result.items() if type(value) is int)
    yield f"Model: {_weights(result)}\n  {'; '.join(counts)}\n"
    yield from _aligned(
        [
            [
                title_of(name),
                "-" if value is None else _TOKEN_ROWS.get(name, "{:.4f}").format(value),
            ]
            for name, value in result.items()
            if value is None or isinstance(value, float)
        ]
    )
    if "confusion" in result:
        yield "\n" + confusion_table(result["confusion"], result["labels"])


def _report(result: dict[str, Any]) -> Iterator[str]:
    systems = {"model": result} | ({"baseline": result["baseline"]} if "baseline" in result else {})
    for role, system in systems.items():
        yield f"{role.capitalize()}: {_describe(system, result['sentences'])}"
    rows = [["", *systems, "difference"]] if len(systems) > 1 else []
    for name, layout in _TOKEN_ROWS.items():
        if any(name in system for system in systems.values()):
            values = [system.get(name) for system in systems.values()]
            rows.append(
                [name, *("-" if value is None else layout.format(value) for value in values)]
            )
    for name, signature in result["signatures"].items():
        scores = [_with_margin(system, name) for system in systems.values()]
        rows.append(
            [_TITLES[name], *scores, _verdict(result, name) if len(systems) > 1 else signature]
        )
    for kind in result.get("kept", {}):
        rows.append([f"{kind} kept", *(_share(one["kept"].get(kind)) for one in systems.values())])
    yield ""
    yield from _aligned(rows)
    if len(systems) > 1:
        yield ""
        yield from _aligned([[_TITLES[name], one] for name, one in result["signatures"].items()])


def _describe(system: dict[str, Any], sentences: int) -> str:
    decoding, seen = system["decoding"], system["seen_in_training"]
    search = "sampled" if decoding["sample"] else f"beam {decoding['beam']}"
    overlap = f"{sentences:,} test sources; its training data is not known."
    if seen is not None:
        overlap = f"{sentences:,} test sources; {seen:,} ({seen / sentences:.1%}) seen in training."
    return f"{_weights(system)}, {search}\n  {overlap}"


def _weights(system: dict[str, Any]) -> str:
    steps = system["steps"]
    chosen = ("mean of steps " if len(steps) > 1 else "step ") + ", ".join(map(str, steps))
    return f"{system['model']} ({system['checkpoint']}, {chosen})"


def _share(counts: dict[str, int] | None) -> str:
    return f"{counts['kept'] / counts['total']:.1%} of {counts['total']:,}" if counts else "-"


def _with_margin(system: dict[str, Any], name: str) -> str:
    low, high = system["intervals"][name]
    return f"{system[name]:.2f} ± {(high - low) / 2:.2f}"


def _verdict(result: dict[str, Any], name: str) -> str:
    difference = result[name] - result["baseline"][name]
    verdict = "not significant"
    if result["significant"][name]:
        verdict = "significantly " + ("better" if (difference > 0) != (name == "ter") else "worse")
    return f"{difference:+.2f}, {verdict} (p = {result['p_values'][name]:.3f})"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    columns = range(max(map(len, rows)))
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in columns]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
