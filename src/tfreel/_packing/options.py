"""Checks pack's options, and merges them with those that a dataset records."""

import codecs
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from tfreel._errors import ImageError, UsageError
from tfreel._images.convert import ImageOptions
from tfreel._images.probe import check_pixel_count
from tfreel._images.steps import MAX_SIDE
from tfreel._text import check_choice, check_count, parse_size

_SPLIT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "fit": ("stretch", "crop", "pad"),
    "encode": ("keep", "jpeg", "png", "raw"),
    "channels": (1, 3, 4),
    "depth": (8, 16),
    "label_as": ("index", "number", "text", "byte"),
    "layout": ("plain", "inception", "detection", "deeplab"),
    "compression": ("gzip", "zlib"),
    "bad_boxes": ("fix", "drop", "fail"),
}
_BOUNDS = {
    "max_side": (1, MAX_SIDE),
    "min_side": (1, MAX_SIDE),
    "quality": (1, 100),
    "folds": (2, 1000),
    "seed": (-(2**63), 2**63 - 1),
}
_FREE_ON_APPEND = ("shard_size", "seed", "shuffle", "split", "bad_boxes")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """What decides the bytes of a dataset. The manifest records it, and appending reuses it."""

    size: tuple[int, int] | None = None
    fit: str = "stretch"
    max_side: int | None = None
    min_side: int | None = None
    encode: str = "keep"
    quality: int = 95
    channels: int | None = None
    depth: int = 8
    reduced_decode: bool = True
    label_as: str | None = None
    no_labels: bool = False
    image_key: str | None = None
    layout: str | None = None
    bad_boxes: str = "fix"
    mask_colours: list[int] | None = None
    split: dict[str, float] | None = None
    folds: int | None = None
    group_by: str | None = None
    shard_size: int = 256_000_000
    compression: str | None = None
    seed: int = 0
    shuffle: bool = True

    @functools.cached_property
    def for_images(self) -> ImageOptions:
        own = asdict(self)
        return ImageOptions(**{f.name: own[f.name] for f in fields(ImageOptions) if f.name in own})

    @functools.cached_property
    def changes_pixels(self) -> bool:
        return self.for_images != ImageOptions()

    @property
    def resizes(self) -> bool:
        return bool(self.size or self.max_side or self.min_side)


def check_split_name(name: str) -> str:
    if not isinstance(name, str) or not _SPLIT_NAME.fullmatch(name) or name == "all":
        raise UsageError(
            f"A split is named with letters, digits, _ and -, and not 'all'; not {name!r}. "
            "--as-split renames one."
        )
    return name


def _size(size: Any) -> tuple[int, int]:
    sides = re.split(r"\s*[x×,]\s*", size.lower().strip()) if isinstance(size, str) else size  # noqa: RUF001
    sides = list(sides) if isinstance(sides, list | tuple) else [sides]
    if len(sides) not in (1, 2):
        raise UsageError(f"--size is N or HxW, not {size!r}.")
    numbers = [int(s) if isinstance(s, str) and s.isdecimal() else s for s in (sides * 2)[:2]]
    height, width = (check_count("--size", side, 1, MAX_SIDE) for side in numbers)
    try:
        check_pixel_count(height, width)
    except ImageError as error:
        raise UsageError(f"--size is {error}.") from None
    return height, width


def _shares(split: Any) -> dict[str, float]:
    problem = UsageError(
        f"--split takes shares that add up to 1, such as train=0.9,val=0.1; not {split!r}."
    )
    pairs = (
        [part.partition("=")[::2] for part in split.split(",")] if isinstance(split, str) else None
    )
    try:
        pairs = list(split.items()) if pairs is None else pairs
        shares = {
            name.strip(): float(str(share).strip().removesuffix("%")) for name, share in pairs
        }
    except (ValueError, AttributeError):
        raise problem from None
    total = sum(shares.values())
    is_whole = any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100))
    if not is_whole or min(shares.values()) <= 0 or len(shares) < len(pairs):
        raise problem
    return {check_split_name(name): round(share / total, 12) for name, share in shares.items()}


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES:
        check_choice(flag(name), value, _CHOICES[name])
    elif name in _BOUNDS:
        return check_count(flag(name), value, *_BOUNDS[name])
    elif name == "shard_size":
        return parse_size(value, flag(name))
    elif name in ("image_key", "group_by") and not (isinstance(value, str) and value):
        raise UsageError(f"{flag(name)} takes a name, not {value!r}.")
    elif name == "size":
        return _size(value)
    return _shares(value) if name == "split" else value


def _shown(name: str, value: Any) -> str:
    text = "x".join(map(str, value)) if name == "size" and value else value
    return f"without {flag(name)}" if value is None else f"with {flag(name)} {text}"


def _appending(chosen: dict[str, Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded options, with those changes that leave old and new records alike."""
    if unknown := set(recorded) - {field.name for field in fields(Options)}:
        raise UsageError(f"The dataset was packed with {flag(min(unknown))}. Upgrade tfreel.")
    old = {name: v if v is None else _checked(name, v) for name, v in recorded.items()}
    for name, value in chosen.items():
        was = old.get(name)
        is_default = was is None and (name, value) in (("label_as", "index"), ("channels", 3))
        if name not in _FREE_ON_APPEND and was != value and not is_default:
            raise UsageError(
                f"The dataset was packed {_shown(name, was)}, so --append cannot go on "
                f"{_shown(name, value)}. Leave that out."
            )
    return old | chosen


def resolve(given: Mapping[str, Any], recorded: Mapping[str, Any] | None) -> Options:
    """`given` holds None for what the caller left out."""
    chosen = {name: _checked(name, value) for name, value in given.items() if value is not None}
    if recorded is not None:
        chosen = _appending(chosen, recorded)
    options = Options(**chosen)
    if options.size and (options.max_side or options.min_side):
        raise UsageError("--size does not go with --max-side or --min-side.")
    if options.fit != "stretch" and not options.size:
        raise UsageError("--fit needs --size.")
    if options.encode == "jpeg" and (options.channels == 4 or options.depth == 16):
        raise UsageError("JPEG holds neither 4 channels nor 16 bits; use --encode png.")
    if options.group_by and not (options.split or options.folds):
        raise UsageError("--group-by needs --split or --folds.")
    if options.folds and options.image_key == "fold":
        raise UsageError("--image-key fold is taken by --folds.")
    if options.no_labels and options.label_as:
        raise UsageError("--no-labels does not go with --label-as.")
    return options


def parse_columns(columns: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(columns, Mapping):
        return tuple(columns.items())
    parts = columns.split(",") if isinstance(columns, str) else columns or ()
    pairs = (part.strip().partition(":") for part in parts)
    return tuple(
        (name, kind or (name if name in ("image", "label", "mask", "split") else "field"))
        for name, _, kind in pairs
    )


def check_encoding(encoding: str | None) -> str | None:
    if not encoding:
        return None
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as hex
        return codecs.lookup(encoding).name
    except LookupError:
        raise UsageError(
            f"--encoding {encoding!r} is not known. Try utf-8, gbk, big5 or cp1252."
        ) from None
