"""Finds a font for a character, as tokens may be in any script."""

import contextlib
import functools

import numpy as np
from PIL import ImageFont

_SIZE = 19


@functools.cache
def font_for(character: str) -> ImageFont.FreeTypeFont | None:
    """The first font on this machine that can draw `character`."""
    for file in _font_files():
        # A font may be damaged, or made of bitmaps in other sizes, as emoji fonts are.
        with contextlib.suppress(OSError, RuntimeError):
            if ord(character) in _code_points(file):
                return _load(file)
    return None


@functools.cache
def _font_files() -> list[str]:
    """The font that comes with matplotlib, then the machine's own, plain sans-serif ones first."""
    from matplotlib import font_manager, get_data_path  # Slow, and not every run draws text.

    def unsuitability(file: str) -> tuple[bool, bool, bool, str]:
        name = file.lower()
        return "bold" in name or "italic" in name, "sans" not in name, "regular" not in name, name

    bundled = f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf"
    return [bundled, *sorted(font_manager.findSystemFonts(), key=unsuitability)]


@functools.cache
def _code_points(file: str) -> np.ndarray:
    from matplotlib.ft2font import FT2Font

    return np.fromiter(FT2Font(file).get_charmap(), np.uint32)


@functools.cache
def _load(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, _SIZE)
