"""`translate`'s `--input` and `--output`: what kind of file comes in, and where it goes."""

import contextlib
import errno
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from kerasmt.api.translator import Translator
from kerasmt.config.base import Settings
from kerasmt.config.data import Encoding, File
from kerasmt.data.files import COMPRESSION_SUFFIXES, open_file, plain_name
from kerasmt.documents.document import Document, Redo
from kerasmt.documents.formats import SUFFIXES, Format, format_of, format_suffix, open_document
from kerasmt.errors import TrainingError, UserError
from kerasmt.reporting.console.terminal import on_terminal
from kerasmt.runs.folder import replacing

logger = logging.getLogger("kerasmt")

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# These name Flutter's and Qt's files, but also plain text in Standard Arabic and Tsonga.
_ALSO_LANGUAGES = (".arb", ".ts")


class FileOptions(Settings):
    """What to translate, and where to."""

    input: File = Field("-", json_schema_extra={"metavar": "FILE"})
    """Lines of text, or a PO, XLIFF or HTML file. It may be compressed or a URL; - is stdin."""
    output: str = Field("-", min_length=1, json_schema_extra={"metavar": "FILE"})
    """The file to write, which may be the input. It changes only if all goes well; - is stdout."""
    input_format: Literal[Format, "lines"] | None = None
    """How to read the input. Unset, its name decides."""
    redo: Redo = "none"
    """Which translations of a PO or XLIFF file to replace, besides filling in the missing ones."""
    encoding: Encoding | None = None
    """The input's encoding. Unset, it is what a document declares, or else UTF-8."""


def input_document(options: FileOptions) -> Document | None:
    """The parsed input; None if it is plain lines."""
    kind = _input_format(options)
    if options.redo != "none" and kind not in ("po", "xliff"):
        raise UserError("--redo is for PO and XLIFF files, which hold earlier translations.")
    named = SUFFIXES.get(format_suffix(options.output))
    if named and named != kind and not options.input_format:
        raise UserError(
            f"--output {options.output} is named as {named.upper()}, but the input "
            f"is {kind.upper() if kind else 'plain lines'}. Nothing is converted: choose another "
            "name, or say what the input is with --input-format."
        )
    if kind is None:
        return None
    piped = options.input == "-"
    name = "stdin" if piped else options.input
    with contextlib.nullcontext(sys.stdin.buffer) if piped else open_file(name) as stream:
        content = stream.read()
    if not content.strip():
        raise UserError(f"{name} is empty. Check the step that made it.")
    return open_document(content, name, options.redo, options.encoding, kind)


def _input_format(options: FileOptions) -> Format | None:
    if options.input_format:
        return None if options.input_format == "lines" else options.input_format
    name = plain_name(options.input).name
    if format_suffix(name) in _ALSO_LANGUAGES:
        with open_file(options.input) as stream:
            if not stream.read(100).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"<")):
                return None
    try:
        return format_of(name)
    except UserError as error:
        raise UserError(
            f"{options.input}{str(error).removeprefix(name)} "
            "To translate each of its lines as text, give --input-format lines."
        ) from None


def print_document(
    translator: Translator, document: Document, note: Callable[..., None], **options: Any
) -> None:
    """Translate a document to stdout, and `note` each of its segments."""
    from kerasmt.api.documents import translate_document  # Plain lines start sooner without it.

    done = translate_document(translator, document, progress=on_terminal(), **options)
    sys.stdout.buffer.write(done.content)
    for segment in done.segments:
        note(segment.source, segment, line=segment.line, id=segment.id)
    if done.segments:
        logger.info("%s: segments translated: %d.", document.file.name, len(done.segments))
    else:
        logger.info("%s has nothing to translate, so the output is the same.", document.file.name)


@contextlib.contextmanager
def stdout_to(output: str) -> Iterator[None]:
    """Send stdout to a file, which is replaced only if the block ends without an error."""
    if output == "-":
        yield
        return
    path = Path(output).expanduser()
    if path.suffix.lower() in COMPRESSION_SUFFIXES:
        raise UserError(f"--output {output} would not be compressed. Drop the {path.suffix}.")
    try:
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(_stand_in(path, stack).open("w", encoding="utf-8"))
            except OSError as error:
                raise UserError(f"--output {output} cannot be written: {error.strerror}.") from None
            with contextlib.redirect_stdout(file):
                yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise TrainingError(f"--output {output} was not written: {error.strerror}.") from None


def _stand_in(path: Path, stack: contextlib.ExitStack) -> Path:
    """The file to write. A pipe or device is not replaced, and neither is a link."""
    if path.exists() and not path.is_file():
        return path
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    partial = stack.enter_context(replacing(path.resolve()))
    partial.touch()
    if path.exists():
        shutil.copymode(path, partial)
    return partial
