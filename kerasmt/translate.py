"""`kerasmt translate MODEL`: one line on stdout for each line on stdin."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict

from pydantic import Field

from kerasmt.api.translator import Translator
from kerasmt.cli.command import run_command
from kerasmt.cli.flagged import flag_report
from kerasmt.cli.flags import parse_model_flags
from kerasmt.cli.streams import BATCHES_AT_ONCE, as_available, input_lines, json_line, print_groups
from kerasmt.config.base import validate
from kerasmt.config.data import Encoding
from kerasmt.config.decoding import MAX_BEAM, DecodingConfig, ModelChoice, TextConfig
from kerasmt.text.raw import Translation

logger = logging.getLogger("kerasmt")


class TranslateConfig(DecodingConfig, TextConfig, ModelChoice):
    """Translate text, one line for each line. Decoding options default to the model's own."""

    input: str = Field("-", json_schema_extra={"metavar": "FILE"})
    """The text to translate, which may be compressed, a URL or a pipe; - is stdin."""
    encoding: Encoding = "utf-8"
    """The input's encoding. The output is UTF-8."""
    n_best: int | None = Field(None, ge=1, le=MAX_BEAM)
    """Print this many different translations of each line, with their scores, as JSON Lines."""
    report: str | None = Field(None, json_schema_extra={"metavar": "FILE"})
    """Write each flagged segment and the reasons for it to this file, as JSON Lines."""
    strict: bool = False
    """End with status 1 if any segment is flagged. All are translated first."""


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(TranslateConfig, arguments, "translate")
    config = validate(TranslateConfig, given)
    lines = input_lines(config.input, config.encoding)
    inputs = [config.input, config.glossary, *config.memory]
    with flag_report(config.report, config.strict, inputs) as note:
        _translate_lines(_load(config), lines, config, note)


def _load(config: TranslateConfig) -> Translator:
    return Translator.load(
        config.model,
        config.checkpoint,
        config.average,
        model_class=config.model_class,
        tag=config.tag,
        **config.text_options(),
    )


def _translate_lines(
    translator: Translator, lines: Iterable[str], config: TranslateConfig, note: Callable[..., None]
) -> None:
    options = config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)
    numbers = itertools.count(1)

    def answer(source: str, found: list[Translation]) -> str:
        line = next(numbers)
        note(source, found[0], line=line)
        if config.n_best is None:
            # Some readers end a line at a form feed or a lone carriage return as well.
            return " ".join(found[0].text.splitlines())
        return json_line({"line": line, "translations": [*map(_entry, found)]})

    def answer_all(group: list[str]) -> list[str]:
        results = translator.n_best(group, config.n_best or 1, tag=config.tag, **options)
        return list(map(answer, group, results))

    answer_all([])  # Refuses a wrong tag or option before anyone types.
    if config.input == "-" and sys.stdin.isatty():
        logger.info("Type a sentence and press Enter. Ctrl-D ends.")
    at_once = BATCHES_AT_ONCE * translator.config.with_options(options).batch_size
    print_groups(map(answer_all, as_available(lines, at_once)))


def _entry(translation: Translation) -> dict[str, object]:
    """A translation in an n-best list. It has flags only if there are any."""
    return {name: value for name, value in asdict(translation).items() if value != ()}


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
