"""Finds a system font that has the letters of a text."""

import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfreel._storage.portable import font_folders

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

_PREFERRED = (
    r"inter-regular|segoeui\.|sfns\.|helvetica\.|notosans-regular|dejavusans\.|arial\.",
    r"notosanscjk.*regular|sourcehansans.*regular|notosans(sc|tc|jp|kr)|msyh\.|pingfang|wqy",
    r"msjh\.|yugoth|meiryo|msgothic|malgun\.|simsun|hiragino|heiti|applesdgothic|arial unicode",
    r"cjk|droidsansfallback|nanum|ipa|takao|uming|unifont|notosans.*regular",
)
_MOST_FONTS = 150


@functools.cache
def _font_files() -> list[Path]:
    files = sorted(
        Path(folder, name)
        for root in font_folders()
        for folder, _, names in os.walk(root)
        for name in names
        if name.lower().endswith((".ttf", ".ttc", ".otf"))
    )
    ranked = (f for names in _PREFERRED for f in files if re.search(names, f.name.lower()))
    return list(dict.fromkeys(ranked))[:_MOST_FONTS]


@functools.lru_cache(maxsize=64)
def _load(path: Path | None, size: int) -> Any:
    from PIL import ImageFont

    try:
        return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
    except OSError:
        return ImageFont.load_default(size)


@functools.lru_cache(maxsize=8192)
def _glyph(path: Path | None, letter: str) -> bytes:
    return bytes(_load(path, 16).getmask(letter))


def font_for(text: str, size: int) -> tuple["FreeTypeFont", bool]:
    """The first font with every letter, else the best; and whether it has them all."""
    letters = {letter for letter in text if letter > "~" and not letter.isspace()}
    best: tuple[int, Path | None] = (len(letters) + 1, None)
    for path in [*_font_files(), None]:
        # A font draws the same box for every letter that it lacks.
        lacking = sum(_glyph(path, letter) == _glyph(path, "\U0010fffd") for letter in letters)
        best = min(best, (lacking, path), key=lambda choice: choice[0])
        if not lacking:
            break
    return _load(best[1], size), best[0] == 0
