"""`kerasmt translate MODEL`: one line on stdout for each line on stdin."""

import logging
import sys
from collections.abc import Sequence

from pydantic import Field

from kerasmt.api.translator import Translator
from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_flags
from kerasmt.cli.streams import BATCHES_AT_ONCE, as_available, input_lines, json_line, print_groups
from kerasmt.config.base import validate
from kerasmt.config.data import Encoding
from kerasmt.config.decoding import MAX_BEAM, DecodingConfig, ModelChoice
from kerasmt.text.flags import FlagSummary
from kerasmt.text.raw import Translation

logger = logging.getLogger("kerasmt")


class TranslateConfig(DecodingConfig, ModelChoice):
    """Translate text, one line for each line. Decoding options default to the model's own."""

    input: str = Field("-", json_schema_extra={"metavar": "FILE"})
    """The text to translate, which may be compressed, a URL or a pipe; - is stdin."""
    encoding: Encoding = "utf-8"
    """The input's encoding. The output is UTF-8."""
    n_best: int | None = Field(None, ge=1, le=MAX_BEAM)
    """Print this many different translations of each line, with their scores, as JSON Lines."""


def main(arguments: Sequence[str]) -> None:
    given = parse_flags(TranslateConfig, arguments, "translate", positional=("model",))
    config = validate(TranslateConfig, given)
    lines = input_lines(config.input, config.encoding)
    translator = Translator.load(
        config.model, config.checkpoint, config.average, model_class=config.model_class
    )
    options = config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
    summary = FlagSummary()

    def answer(found: list[Translation]) -> str:
        summary.add(found[0].flags)
        if config.n_best is None:
            return found[0].text
        scored = [{"text": one.text, "score": one.score} for one in found]
        return json_line({"line": summary.lines, "translations": scored})

    def answer_all(group: list[str]) -> list[str]:
        results = translator.n_best(group, config.n_best or 1, tag=config.tag, **options)
        return list(map(answer, results))

    answer_all([])  # Refuses a wrong tag or option before anyone types.
    if config.input == "-" and sys.stdin.isatty():
        logger.info("Type a sentence and press Enter. Ctrl-D ends.")
    at_once = BATCHES_AT_ONCE * translator.config.with_options(options).batch_size
    print_groups(map(answer_all, as_available(lines, at_once)))
    summary.log()


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
