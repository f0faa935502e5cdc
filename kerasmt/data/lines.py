"""The one definition of a line: only LF or CRLF ends it, and byte-order marks are not text."""

import codecs
from collections.abc import Iterator
from typing import IO

from kerasmt.errors import UserError

LONGEST_LINE = 1_000_000
BYTE_ORDER_MARK = "\ufeff"
_CHUNK_BYTES = 1 << 16


def read_lines(stream: IO[bytes], name: str, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a binary stream, each as soon as it is complete, without their ends.

    Bytes that do not decode, and a line of more than `LONGEST_LINE` characters, raise a
    `UserError` with `name` and the line's number.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    # `read1` returns what has arrived, where `read` would wait for a terminal to fill the chunk.
    read = getattr(stream, "read1", stream.read)
    finished, rest = 0, ""
    while True:
        chunk = read(_CHUNK_BYTES)
        text, failed = _decode(decoder, chunk)
        text = rest + text
        *lines, rest = text.replace("\r\n", "\n").split("\n")
        # A chunk is far shorter than the limit, so only the line carried over can pass it.
        if len(lines[0] if lines else rest.removesuffix("\r")) > LONGEST_LINE:
            raise too_long(name, finished + 1)
        if BYTE_ORDER_MARK in text:
            # Files that were joined with `cat` have one at the start of each part.
            lines = [line.lstrip(BYTE_ORDER_MARK) for line in lines]
            rest = rest.lstrip(BYTE_ORDER_MARK)
        yield from lines
        finished += len(lines)
        if failed:
            raise not_text(name, finished + 1, encoding)
        if not chunk:
            break
    if rest:
        yield rest


def not_text(name: str, line: int, encoding: str) -> UserError:
    """The refusal of bytes that do not decode."""
    return UserError(
        f"{name}, line {line}: this is not {encoding} text. Name its encoding "
        "with --encoding (such as cp1252 or utf-16), or save it as UTF-8."
    )


def too_long(name: str, line: int) -> UserError:
    """The refusal of a text above the limit."""
    return UserError(
        f"{name}, line {line}: this is longer than the limit of {LONGEST_LINE:,} characters. "
        "Put one sentence on each line, and end lines with LF or CRLF."
    )


def cr_alone(name: str) -> UserError:
    """The refusal of a file that is one line only because CR ends none."""
    return UserError(
        f"{name} seems to end its lines with CR alone, which ends no line here. "
        "Save it with LF or CRLF line ends."
    )


def _decode(decoder: codecs.IncrementalDecoder, chunk: bytes) -> tuple[str, bool]:
    """The text up to the first byte that does not decode, and whether there is such a byte."""
    state = decoder.getstate()
    try:
        return decoder.decode(chunk, final=not chunk), False
    except UnicodeError:
        decoder.setstate(state)
    sound = []
    for index in range(len(chunk)):
        try:
            sound.append(decoder.decode(chunk[index : index + 1]))
        except UnicodeError:
            break
    return "".join(sound), True
