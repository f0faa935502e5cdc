"""Cross-attention maps, labelled with their tokens.

They are drawn with Pillow: a matplotlib figure with this many labels takes ten times as long,
and that would be most of what reporting costs.
"""

import functools
import io
import logging
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kerasmt.reporting.markup import visible
from kerasmt.training.callbacks import Sample

logger = logging.getLogger("kerasmt")

_CELL, _FONT_SIZE, _MARGIN = 28, 19, 8
_MOST_TOKENS, _LONGEST_LABEL = 64, 24
_PALEST, _DARKEST = np.array([247, 251, 255]), np.array([8, 48, 107])


class AttentionPainter:
    """Draws the source across the top and the output down the side."""

    def __init__(self) -> None:
        self._warned_of_fonts = False

    def paint(self, sample: Sample) -> tuple[bytes, int, int]:
        """A PNG, with its width and height. A long sentence shows its beginning."""
        weights = np.asarray(sample.attention, np.float32)[:_MOST_TOKENS, :_MOST_TOKENS]
        rows, columns = weights.shape
        side = self._labels(sample.output_tokens, rows, align_right=True)
        top = self._labels(sample.source_tokens, columns, align_right=False).rotate(90, expand=True)
        cells = _shade(weights).resize((top.width, side.height), Image.Resampling.NEAREST)
        size = (side.width + cells.width + _MARGIN, top.height + cells.height + _MARGIN)
        picture = Image.new("RGB", size, "white")
        picture.paste(top, (side.width, 0))
        picture.paste(side, (0, top.height))
        picture.paste(cells, (side.width, top.height))
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=3)
        return file.getvalue(), *size

    def _labels(self, tokens: Sequence[str], count: int, align_right: bool) -> Image.Image:
        """A column of labels, one for each of `count` cells."""
        labels = [self._label(token) for token in tokens[:count]]
        width = 2 * _MARGIN + round(max((font.getlength(text) for text, font in labels), default=0))
        image = Image.new("L", (width, count * _CELL), "white")
        draw = ImageDraw.Draw(image)
        x, anchor = (width - _MARGIN, "rm") if align_right else (_MARGIN, "lm")
        for row, (text, font) in enumerate(labels):
            draw.text((x, (row + 0.5) * _CELL), text, fill="black", font=font, anchor=anchor)
        return image

    def _label(self, token: str) -> tuple[str, ImageFont.FreeTypeFont]:
        text = visible(token)
        font = _font_for(text)
        if font is None:
            if not self._warned_of_fonts:
                logger.warning(
                    "No installed font has the characters of %r, so attention maps show such "
                    "tokens as code points. Install one that has, such as Noto.",
                    token,
                )
                self._warned_of_fonts = True
            text = text.replace("▁", "_").encode("ascii", "backslashreplace").decode()
        if len(text) > _LONGEST_LABEL:
            text = text[: _LONGEST_LABEL - 3] + "..."
        return text, font or _load(_font_files()[0])


def _shade(weights: np.ndarray) -> Image.Image:
    """One pixel for each weight. The largest is darkest, as a mean over heads is rarely near 1."""
    weights = np.nan_to_num(weights, posinf=0, neginf=0).clip(0)
    strength = (weights / (weights.max() or 1))[..., None]
    return Image.fromarray((_PALEST + strength * (_DARKEST - _PALEST)).round().astype(np.uint8))


def _font_for(text: str) -> ImageFont.FreeTypeFont | None:
    """The first font that has every character."""
    needed = set(map(ord, text))
    return next((_load(file) for file in _font_files() if needed <= _characters(file)), None)


@functools.cache
def _font_files() -> list[str]:
    """The font that comes with matplotlib, then the machine's own, plain sans-serif ones first."""
    from matplotlib import font_manager, get_data_path  # Slow, and most runs draw no map.

    def unsuitability(file: str) -> tuple[bool, bool, bool, str]:
        name = file.lower()
        return "bold" in name or "italic" in name, "sans" not in name, "regular" not in name, name

    bundled = f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf"
    return [bundled, *sorted(font_manager.findSystemFonts(), key=unsuitability)]


@functools.cache
def _characters(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        _load(file)
        return frozenset(FT2Font(file).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()  # Damaged, or made of bitmaps in other sizes, as emoji fonts are.


@functools.cache
def _load(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, _FONT_SIZE)
