"""`kerasmt evaluate MODEL --test CORPUS`: a model's scores on a test set."""

import json
import sys
import warnings
from collections.abc import Sequence
from typing import Literal

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_model_flags
from kerasmt.cli.scores import show_scores
from kerasmt.config.base import validate
from kerasmt.config.evaluation import EvaluationConfig

# The field shadows a method that pydantic has deprecated, and pydantic would warn of that.
with warnings.catch_warnings(action="ignore", category=UserWarning):

    class EvaluateConfig(EvaluationConfig):
        """Measure a model on a test set, or compare several systems.

        Decoding options default to the model's own. They, --metrics and all comparisons are for
        translation models only.
        """

        format: Literal["text", "markdown", "latex", "json"] = "text"
        """How to print the scores."""
        json: bool = False  # type: ignore[assignment]
        """The same as --format json."""


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(EvaluateConfig, arguments, "evaluate")
    config = validate(EvaluateConfig, given)

    from kerasmt.api.evaluation import evaluate_model

    options = {name: one for name, one in given.items() if name not in ("json", "format")}
    result = evaluate_model(**options | {"model": config.model})
    if config.json or config.format == "json":
        text = json.dumps(result, indent=2)
    else:
        text = "\n".join(show_scores(result, config.format))
    sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
