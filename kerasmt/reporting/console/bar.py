"""The progress bar, for terminals and notebooks."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from kerasmt.reporting.console.terminal import in_notebook, line_width, on_terminal

_SEPARATOR = "  "
_SHORTEST_BAR, _LONGEST_LINE = 8, 110


def fit(fields: Sequence[str], width: int | None) -> str:
    """Join the first field and as many of the following ones as fit in `width`."""
    fields = list(fields)
    while width is not None and len(fields) > 1 and len(_SEPARATOR.join(fields)) > width:
        fields.pop()
    return _SEPARATOR.join(fields)


def _bar_width() -> int:
    """The terminal echoes an interrupt after the bar, and that must not wrap either."""
    return min((line_width() or _LONGEST_LINE) - len("^C"), _LONGEST_LINE)


class _TerminalBar(tqdm):
    """Fits the window each time it is drawn, giving up whole fields rather than wrapping."""

    fields: Sequence[str] = ()

    @staticmethod
    def status_printer(file: Any) -> Callable[[str], None]:
        """tqdm's own pads to the last line's length, which wraps once the window has shrunk."""

        def draw(line: str) -> None:
            file.write("\r" + line.ljust(_bar_width()))
            file.flush()

        return draw

    @property
    def format_dict(self) -> Any:
        width = _bar_width()
        gauge = "{percentage:3.0f}%|{bar}| " if self.total else ""
        room = width - len("100%|| ") - _SHORTEST_BAR if gauge else width
        if len(fit(self.fields[:3], None)) > room:
            gauge, room = "", width
        layout = {"ncols": width, "bar_format": gauge + "{desc}", "prefix": fit(self.fields, room)}
        return {**super().format_dict, **layout}


class Bar:
    """A bar followed by fields, the most important first. In a file it shows nothing."""

    def __init__(self, step: int, total: int | None) -> None:
        self._tqdm: Any = None
        options: dict[str, Any] = {"initial": step, "total": total, "file": sys.stderr}
        if in_notebook():
            with warnings.catch_warnings(action="ignore"):  # Without ipywidgets it draws in text.
                from tqdm.auto import tqdm as notebook_tqdm
            layout = "{percentage:3.0f}%|{bar}| {desc}" if total else "{bar}{desc}"
            self._tqdm = notebook_tqdm(bar_format=layout, **options)
        elif on_terminal():
            # tqdm hides a bar on a terminal that reports no rows, unless it is told of some.
            self._tqdm = _TerminalBar(leave=False, nrows=20, **options)

    def show(self, step: int, total: int | None, fields: Sequence[str]) -> None:
        if self._tqdm is not None:
            self._tqdm.n, self._tqdm.total, self._tqdm.fields = step, total, fields
            self._tqdm.set_description_str(fit(fields, None))

    def close(self) -> None:
        if self._tqdm is not None:
            self._tqdm.close()
