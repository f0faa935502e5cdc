"""`kerasmt translate MODEL`: one line on stdout for each line on stdin."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict

from pydantic import Field

from kerasmt.api.translator import load_text_translator
from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_flags
from kerasmt.cli.streams import (
    BATCHES_AT_ONCE,
    as_available,
    input_lines,
    json_line,
    print_groups,
)
from kerasmt.config.base import validate
from kerasmt.config.data import Encoding
from kerasmt.config.decoding import MAX_BEAM, DecodingConfig, ModelChoice
from kerasmt.text.flags import Audit
from kerasmt.text.raw import LineResult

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
    translator, defaults = load_text_translator(config.model, config.checkpoint, config.average)
    options = config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
    decoding, count, audit = defaults.with_options(options), config.n_best or 1, Audit()

    def answer(line: str, result: LineResult) -> str:
        audit.check(line, result)
        if config.n_best is None:
            return result.translations[0].text
        return json_line({"line": audit.lines, "translations": [*map(asdict, result.translations)]})

    def answer_all(group: list[str]) -> list[str]:
        return list(map(answer, group, translator.search(group, decoding, config.tag, count)))

    answer_all([])  # Refuses a wrong tag or option before anyone types.
    if config.input == "-" and sys.stdin.isatty():
        logger.info("Type a sentence and press Enter. Ctrl-D ends.")
    print_groups(map(answer_all, as_available(lines, BATCHES_AT_ONCE * decoding.batch_size)))
    audit.report()


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
