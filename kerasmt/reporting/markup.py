"""Plain text as HTML for TensorBoard's Text dashboard, which reads everything as Markdown.

Markdown passes over an HTML block without reading it, so escaping for HTML is all it takes for
users' text to stay text. That holds with the dashboard's Markdown switch off, too.
"""

import html
import unicodedata
from collections.abc import Iterable, Sequence

_LONGEST_CELL = 2000


def preformatted(text: str) -> str:
    """Text with its lines and alignment kept."""
    return f"<pre>{html.escape(text)}</pre>"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with a row of titles."""
    body = "".join(_row("td", row) for row in rows)
    return f"<table><thead>{_row('th', titles)}</thead><tbody>{body}</tbody></table>"


def _row(element: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{element}>{_cell(cell)}</{element}>" for cell in cells) + "</tr>"


def _cell(text: str) -> str:
    if len(text) > _LONGEST_CELL:
        text = text[:_LONGEST_CELL] + "…"
    lines = (
        "".join(_code_point(c) if unicodedata.category(c) in ("Cc", "Cs") else c for c in line)
        for line in text.replace("\t", " ").split("\n")
    )
    return "<br>".join(map(html.escape, lines))


def visible(token: str) -> str:
    """A label for a token that is never blank and never breaks a line or a column."""
    label = "".join(
        _code_point(character) if unicodedata.category(character)[0] in "CZ" else character
        for character in token
    )
    if not label:
        return "<empty>"
    # A combining mark needs something to sit on.
    return "◌" + label if unicodedata.category(label[0]).startswith("M") else label


def _code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"
