"""Draws pictures with their labels, boxes and masks, alone or as a contact sheet."""

import base64
import colorsys
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tfreel._images.fonts import font_for
from tfreel._images.geometry import resized
from tfreel._images.patches import Patch
from tfreel._images.pixels import Pixels
from tfreel._text import printable

if TYPE_CHECKING:
    from PIL import Image

_PAPER, _CARD, _INK, _FAINT, _ALARM = "#f6f5f2", "#e7e5df", "#1d1f23", "#6c7078", "#b3261e"
_CELL, _GAP, _MARGIN, _CAPTION = 224, 16, 28, 46
_IGNORED_CLASS = 255


@dataclass
class Tile:
    pictures: list[Pixels] = field(default_factory=list)  # side by side, as uint8 RGB
    caption: str = ""
    detail: str = ""
    boxes: Pixels | None = None  # on the first picture, as the mask is
    box_classes: list[tuple[int, str]] = field(default_factory=list)
    mask: Pixels | None = None
    fault: str | None = None
    instances: Sequence[Patch] = ()  # a mask for each object
    points: Pixels | None = None  # objects x points x 3
    mask_fill: float | None = None


def class_colour(number: int) -> tuple[int, int, int]:
    """Steps by the golden angle, so that neighbouring numbers look unlike."""
    red, green, blue = colorsys.hsv_to_rgb((0.93 + number * 0.618034) % 1, 0.72, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


class Pen:
    """Writes text that fits, and remembers what no font could draw."""

    def __init__(self) -> None:
        self.undrawn: list[str] = []

    def write(
        self, draw: Any, at: tuple[float, float], text: str, size: int, room: float, **style: Any
    ) -> None:
        text = printable(text, 200)
        font, is_whole = font_for(text, size)
        if not is_whole:
            self.undrawn.append(text)
        while len(text) > 2 and font.getlength(text) > room:
            half = len(text) // 2
            text = text[: half - 1] + "…" + text[half + 1 :]
        if background := style.get("background"):
            draw.rectangle((*at, at[0] + font.getlength(text) + 7, at[1] + size + 4), background)
            at = at[0] + 4, at[1]
        draw.text((at[0], at[1] + size), text, style.get("fill", _INK), font, anchor="ls")


def _tint(pixels: Pixels, mask: Pixels, fill: float | None = None) -> Pixels:
    mask = resized(mask, *pixels.shape[:2], is_mask=True)
    numbers = np.unique(mask)
    tinted = pixels.copy()
    # In a mask of only 0 and 255, the second is the object and not a border to ignore.
    has_classes = set(numbers.tolist()) - {0, _IGNORED_CLASS}
    ignored = (0, fill) if fill is not None else (0, _IGNORED_CLASS, 65535) if has_classes else (0,)
    for number in numbers[~np.isin(numbers, ignored)][:256]:
        inside = mask == number
        tinted[inside] = pixels[inside] // 2 + np.array(class_colour(int(number)), np.uint8) // 2
    return tinted


def _numbered(instances: Sequence[Patch]) -> Pixels:
    """Each object gets a colour of its own, and a small one lies on top."""
    numbers = np.zeros(instances[0].size, np.uint8)
    for number in np.argsort([-patch.area for patch in instances]).tolist():
        numbers[instances[number].region][instances[number].pixels != 0] = 1 + number % (
            _IGNORED_CLASS - 1
        )
    return numbers


def draw_tile(tile: Tile, height: int, width: int, pen: Pen) -> "Image.Image":
    """The tile's pictures, as large as fits."""
    from PIL import Image, ImageDraw

    pictures = tile.pictures
    if not pictures:
        pictures = [np.zeros((*((1, 1) if tile.mask is None else tile.mask.shape), 3), np.uint8)]
    gaps = 4 * (len(pictures) - 1)
    aspects = [picture.shape[1] / picture.shape[0] for picture in pictures]
    height = max(1, min(height, int((width - gaps) / sum(aspects))))
    widths = [max(1, int(height * aspect)) for aspect in aspects]
    canvas = Image.new("RGB", (sum(widths) + gaps, height), _PAPER)
    for i, picture in enumerate(pictures):
        # A tiny picture is shown as the pixels that it is, not as a blur.
        is_tiny = height >= 3 * picture.shape[0]
        pixels = resized(picture, height, widths[i], is_mask=is_tiny)
        if i == 0 and tile.mask is not None:
            pixels = _tint(pixels, tile.mask, tile.mask_fill)
        if i == 0 and len(tile.instances):
            pixels = _tint(pixels, _numbered(tile.instances))
        canvas.paste(Image.fromarray(pixels), (sum(widths[:i]) + 4 * i, 0))
    draw, scale = ImageDraw.Draw(canvas), height / pictures[0].shape[0]
    _draw_boxes(draw, tile, scale, height, widths[0], pen)
    for points in () if tile.points is None else np.nan_to_num(tile.points).tolist():
        for number, (x, y, visibility) in enumerate(points):
            if visibility:  # a point that something hides is hollow
                colour = class_colour(number)
                draw.circle((x * scale, y * scale), 3, colour if visibility > 1 else _INK, colour)
    return canvas


def _draw_boxes(draw: Any, tile: Tile, scale: float, height: int, width: int, pen: Pen) -> None:
    boxes = [] if tile.boxes is None else (np.nan_to_num(tile.boxes) * scale).tolist()
    tags = []
    for i, (x0, y0, x1, y1) in enumerate(boxes):
        number, name = tile.box_classes[i] if i < len(tile.box_classes) else (0, "")
        if x1 > x0 and y1 > y0:
            colour = class_colour(number)
            draw.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=2)
            if name:
                tags.append((x0, y0, name, colour))
    size = 11 if height < 400 else 14
    line = size + 5
    taken: list[tuple[float, float]] = []
    for x, y, name, colour in tags:
        y = max(0, y - line + 1)
        # Boxes that share a corner have their names one below the other.
        if any(abs(x - left) < 3 * size and abs(y - top) < size for left, top in taken):
            y += line
        taken.append((x, y))
        pen.write(draw, (x, y), name, size, max(40, width - x - 8), background=colour)


def draw_sheet(tiles: list[Tile], title: str, note: str, pen: Pen) -> "Image.Image":
    from PIL import Image, ImageDraw

    across = min(3, max(1, *(len(tile.pictures) for tile in tiles)))
    columns = min(len(tiles), math.ceil(math.sqrt(len(tiles) / across)))
    columns = min(len(tiles), 6) if len(tiles) <= 12 and not title and across == 1 else columns
    width, top = _CELL * across, _MARGIN + (58 if title else 0)
    pitch_x, pitch_y = width + _GAP, _CELL + _CAPTION + _GAP // 2
    full_width = max(2 * _MARGIN + columns * pitch_x - _GAP, 520 if title else 0)
    full_height = top + math.ceil(len(tiles) / columns) * pitch_y + _MARGIN - _GAP
    sheet = Image.new("RGB", (full_width, full_height), _PAPER)
    draw = ImageDraw.Draw(sheet)
    if title:
        pen.write(draw, (_MARGIN, _MARGIN - 8), title, 22, full_width - 2 * _MARGIN)
        pen.write(draw, (_MARGIN, _MARGIN + 24), note, 13, full_width - 2 * _MARGIN, fill=_FAINT)
    corners = Image.new("L", (4 * width, 4 * _CELL))
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, 4 * width - 1, 4 * _CELL - 1), 28, 255)
    corners = corners.reduce(4)
    for i, tile in enumerate(tiles):
        x, y = _MARGIN + i % columns * pitch_x, top + i // columns * pitch_y
        card = Image.new("RGB", (width, _CELL), _CARD)
        if tile.pictures or tile.mask is not None:
            picture = draw_tile(tile, _CELL, width, pen)
            card.paste(picture, ((width - picture.width) // 2, (_CELL - picture.height) // 2))
        sheet.paste(card, (x, y), corners)
        lines = [line for line in (tile.caption, tile.detail) if line] or [""]
        pen.write(
            draw, (x + 1, y + _CELL + 5), lines[0], 15, width, fill=_ALARM if tile.fault else _INK
        )
        if len(lines) > 1:
            pen.write(draw, (x + 1, y + _CELL + 26), lines[1], 11, width, fill=_FAINT)
    return sheet


def image_html(image: "Image.Image") -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88)
    source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<img alt="" style="max-width:100%" src="{source}">'


def sheet_html(tiles: list[Tile]) -> str:
    return image_html(draw_sheet(tiles, "", "", Pen())) if tiles else ""
