"""`kerasmt translate MODEL`: one line out for each line in, or a document for a document."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import Field

from kerasmt.api.engines import engine_for
from kerasmt.api.translator import Translator
from kerasmt.cli.command import run_command
from kerasmt.cli.file_options import FileOptions, input_document, print_document, stdout_to
from kerasmt.cli.flagged import flag_report
from kerasmt.cli.flags import parse_model_flags
from kerasmt.cli.streams import BATCHES_AT_ONCE, as_available, input_lines, json_line, print_groups
from kerasmt.config.base import validate
from kerasmt.config.decoding import MAX_BEAM, DecodingConfig, EngineChoice, ModelChoice, TextConfig
from kerasmt.errors import UserError
from kerasmt.text.raw import Translation

logger = logging.getLogger("kerasmt")


class TranslateConfig(DecodingConfig, TextConfig, FileOptions, EngineChoice, ModelChoice):
    """Translate lines, or a PO, XLIFF or HTML file. Decoding options default to the model's own."""

    n_best: int | None = Field(None, ge=1, le=MAX_BEAM)
    """Print this many different translations of each line, with their scores, as JSON Lines."""
    report: str | None = Field(None, json_schema_extra={"metavar": "FILE"})
    """Write each flagged segment and the reasons for it to this file, as JSON Lines."""
    strict: bool = False
    """End with status 1 if any segment is flagged. All are translated first."""


def main(arguments: Sequence[str]) -> None:
    given = parse_model_flags(TranslateConfig, arguments, "translate")
    config = validate(TranslateConfig, given)
    document = input_document(config)
    if document and config.n_best:
        raise UserError("--n-best is for lines: a document has room for one translation.")
    files = [config.input, config.output, config.glossary, *config.memory]
    with flag_report(config.report, config.strict, files) as note, stdout_to(config.output):
        if document:
            print_document(_load(config), document, note, tag=config.tag, **_decoding(config))
        else:
            lines = input_lines(config.input, config.encoding or "utf-8")
            _translate_lines(_load(config), lines, config, note)


def _decoding(config: TranslateConfig) -> dict[str, Any]:
    return config.model_dump(include=set(DecodingConfig.model_fields), exclude_unset=True)


def _load(config: TranslateConfig) -> Translator:
    return Translator.load(
        config.model,
        config.checkpoint,
        config.average,
        model_class=config.model_class,
        languages=config.languages,
        tag=config.tag,
        engine=engine_for(config.engine, config.sample),
        quantization=config.quantization,
        **config.text_options(),
    )


def _translate_lines(
    translator: Translator, lines: Iterable[str], config: TranslateConfig, note: Callable[..., None]
) -> None:
    options, numbers = _decoding(config), itertools.count(1)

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
