"""Every option of `pack`, in groups. The command's flags are made from these."""

import csv
import functools
import math
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import check_pixel_count
from tfreel._images.steps import MAX_SIDE
from tfreel._options import check_name, checked, choice, flag_of, number, option
from tfreel._sources.options import SourceOptions
from tfreel._storage import Location
from tfreel._text import check_count, parse_size

if TYPE_CHECKING:
    from tfreel._images.convert import ImageOptions

_SPLIT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
_EQUALS = re.compile(r"(?<!\\)=")  # one within a class's name has a backslash before it
_FREE_ON_APPEND = ("shard_size", "seed", "shuffle", "split", "bad_boxes")


def check_split_name(name: str) -> str:
    if not isinstance(name, str) or not _SPLIT_NAME.fullmatch(name) or name == "all":
        raise UsageError(
            f"A split is named with letters, digits, _ and -, and not 'all'; not {name!r}. "
            "--as-split renames one."
        )
    return name


def _size(flag: str, size: Any) -> tuple[int, int]:
    sides = re.split(r"\s*[x×,]\s*", size.lower().strip()) if isinstance(size, str) else size  # noqa: RUF001
    sides = list(sides) if isinstance(sides, list | tuple) else [sides]
    if len(sides) not in (1, 2):
        raise UsageError(f"{flag} is N or HxW, not {size!r}.")
    numbers = [int(s) if isinstance(s, str) and s.isdecimal() else s for s in (sides * 2)[:2]]
    height, width = (check_count(flag, side, 1, MAX_SIDE) for side in numbers)
    try:
        check_pixel_count(height, width)
    except ImageError as error:
        raise UsageError(f"{flag} is {error}.") from None
    return height, width


def _shares(flag: str, split: Any) -> dict[str, float]:
    problem = UsageError(
        f"{flag} takes shares that add up to 1, such as train=0.9,val=0.1; not {split!r}."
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


def _class_list(flag: str, given: Any) -> list[str]:
    """A name with a comma in it is quoted, as in CSV."""
    if isinstance(given, str):
        given = [name.strip() for name in next(csv.reader([given], skipinitialspace=True), [])]
    names = list(map(str, given)) if isinstance(given, Iterable) else []
    if not names or not all(names):
        raise UsageError(f"{flag} takes class names, such as cat,dog; not {given!r}.")
    return names


def _renaming(flag: str, given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        pairs = [(str(old), str(new)) for old, new in given.items()]
    else:
        texts = given if isinstance(given, list | tuple) else [str(given)]
        parts = (
            p
            for t in texts
            for p in ([t] if len(_EQUALS.findall(t)) == 1 else _class_list(flag, t))
        )
        sides = ([side.strip().replace("\\=", "=") for side in _EQUALS.split(p, 1)] for p in parts)
        pairs = [(old, "".join(new)) for old, *new in sides]
    if not all(old and new for old, new in pairs) or len(dict(pairs)) < len(set(pairs)):
        raise UsageError(f"{flag} takes OLD=NEW, such as kitten=cat, once a class; not {given!r}.")
    return dict(pairs)


def _share(flag: str, share: Any) -> float:
    if not (isinstance(share, int | float) and 0 <= share <= 1):
        raise UsageError(f"{flag} is a share from 0 to 1, not {share!r}.")
    return share


@dataclass(frozen=True)
class RecordOptions:
    """What decides the bytes of a record. The manifest lists it, and appending reuses it."""

    size: tuple[int, int] | None = option(None, "Images", "N|HxW", _size)
    fit: str = choice("stretch", "Images", "stretch", "crop", "pad")
    max_side: int | None = number(None, "Images", "N", 1, MAX_SIDE)
    min_side: int | None = number(None, "Images", "N", 1, MAX_SIDE)
    encode: str = choice("keep", "Images", "keep", "jpeg", "png", "raw")
    quality: int = number(95, "Images", "Q", 1, 100)
    channels: int | None = choice(None, "Images", 1, 3, 4)
    depth: int | None = choice(None, "Images", 8, 16, 32)
    pages: str | None = choice(None, "Images", "bands", "first")
    tile: tuple[int, int] | None = option(None, "Images", "N|HxW", _size)
    stride: tuple[int, int] | None = option(None, "Images", "N|HxW", _size)
    reduced_decode: bool = option(True, "Images")
    label_as: str | None = choice(None, "Labels", "index", "number", "text", "byte")
    no_labels: bool = option(False, "Labels")
    image_key: str | None = option(None, "Output", "KEY", check_name)
    layout: str | None = choice(None, "Output", "plain", "inception", "detection", "deeplab")
    bad_boxes: str = choice("fix", "Labels", "fix", "drop", "fail")
    mask_values: str | None = choice(None, "Labels", "binary", "keep")
    mask_colours: list[int] | None = None  # found in the masks
    split: dict[str, float] | None = option(None, "Splits", "NAME=SHARE,...", _shares)
    folds: int | None = number(None, "Splits", "K", 2, 1000)
    group_by: str | None = option(None, "Splits", "COLUMN", check_name)
    shard_size: int = option(256_000_000, "Output", "SIZE", lambda f, size: parse_size(size, f))
    compression: str | None = choice(None, "Output", "gzip", "zlib")
    seed: int = number(0, "Output", "S", -(2**63), 2**63 - 1)
    shuffle: bool = option(True, "Output")

    @functools.cached_property
    def for_images(self) -> "ImageOptions":
        from tfreel._images.convert import ImageOptions

        own = asdict(self)
        return ImageOptions(**{f.name: own[f.name] for f in fields(ImageOptions) if f.name in own})

    @functools.cached_property
    def changes_pixels(self) -> bool:
        return self.for_images != type(self.for_images)()

    @property
    def resizes(self) -> bool:
        return bool(self.size or self.max_side or self.min_side)

    def check(self) -> None:
        if self.size and (self.max_side or self.min_side):
            raise UsageError("--size does not go with --max-side or --min-side.")
        if self.fit != "stretch" and not self.size:
            raise UsageError("--fit needs --size.")
        if self.encode == "jpeg" and (self.channels == 4 or self.depth in (16, 32)):
            raise UsageError("JPEG holds neither 4 channels nor 16 bits; use --encode png.")
        if self.stride and not self.tile:
            raise UsageError("--stride needs --tile.")
        if self.stride and self.tile and any(map(operator.gt, self.stride, self.tile)):
            raise UsageError(
                "--stride is at most --tile, or pixels between the tiles would be lost."
            )
        if self.group_by and not (self.split or self.folds):
            raise UsageError("--group-by needs --split or --folds.")
        if self.folds and self.image_key == "fold":
            raise UsageError("--image-key fold is taken by --folds.")
        if self.no_labels and self.label_as:
            raise UsageError("--no-labels does not go with --label-as.")


@dataclass(frozen=True)
class Selection:
    """Which of the source's images are taken, and under which classes and splits."""

    classes: Any = option(None, "Labels", "FROM")
    only_split: str | None = option(None, "Splits", "NAME")
    as_split: str | None = option(None, "Splits", "NAME", lambda _, n: n and check_split_name(n))
    resplit: bool = option(False, "Splits")
    drop_duplicates: bool = option(False, "Selection")
    exclude: Any = option(None, "Selection", "FILE", None, list[str])
    keep_classes: list[str] | None = option(None, "Selection", "A,B", _class_list, list[str])
    rename: dict[str, str] | None = option(None, "Selection", "OLD=NEW,...", _renaming, list[str])


@dataclass(frozen=True)
class RunOptions:
    shards: int | None = number(None, "Output", "N")
    strict: bool = option(False, "Run")
    max_skipped: float | None = option(None, "Run", "SHARE", _share, float)
    dry_run: bool = option(False, "Run")
    append: bool = option(False, "Run")
    overwrite: bool = option(False, "Run")
    threads: int | None = option(None, "Run", "N", None, int)
    ray: str | None = option(None, "Run", "ADDRESS")


GROUPS = SourceOptions, RecordOptions, Selection, RunOptions


def _shown(name: str, value: Any) -> str:
    text = "x".join(map(str, value)) if name in ("size", "tile", "stride") and value else value
    return f"without {flag_of(name)}" if value is None else f"with {flag_of(name)} {text}"


def _appending(chosen: dict[str, Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded options, with those changes that leave old and new records alike."""
    if unknown := set(recorded) - {field.name for field in fields(RecordOptions)}:
        raise UsageError(f"The dataset was packed with {flag_of(min(unknown))}. Upgrade tfreel.")
    old = {name: value for name, value in recorded.items() if value is not None}
    old |= checked(RecordOptions, old)
    if "mask_values" not in recorded:  # formats 1 and 2 kept them, and took a stack's first page
        old |= {"mask_values": "keep", "pages": "first"}
    for name, value in chosen.items():
        was = old.get(name)
        is_default = was is None and (name, value) in (
            ("label_as", "index"),
            ("channels", 3),
            ("depth", 8),
        )
        if name not in _FREE_ON_APPEND and was != value and not is_default:
            raise UsageError(
                f"The dataset was packed {_shown(name, was)}, so --append cannot go on "
                f"{_shown(name, value)}. Leave that out."
            )
    return old | chosen


@dataclass(frozen=True)
class PackConfig:
    source: SourceOptions
    records: RecordOptions
    selection: Selection
    run: RunOptions

    @classmethod
    def of(
        cls,
        given: dict[str, Any],
        destination: Location | None = None,
        recorded: Mapping[str, Any] | None = None,
        command: tuple[str, ...] = (),
        *,
        is_in_place: bool = False,
    ) -> "PackConfig":
        """`given` has the keywords of `pack`; `recorded` those of a dataset that is appended to."""
        source, chosen, selection, run = (checked(group, given) for group in GROUPS)
        records = RecordOptions(**(chosen if recorded is None else _appending(chosen, recorded)))
        records.check()
        if selection.get("resplit") and not chosen.get("split"):
            raise UsageError("--resplit needs --split, such as --split train=0.9,val=0.1.")
        if selection.get("resplit") and recorded is not None:
            raise UsageError("--resplit does not go with --append, which moves no packed record.")
        has_names = "classes" in selection
        reading = replace(
            SourceOptions(**source),
            wants_labels=False
            if records.no_labels
            else bool(records.label_as or has_names) or None,
            wants_masks=records.layout == "deeplab",
            has_class_names=has_names,
            bad_boxes=records.bad_boxes,
            pages=records.pages,
            mask_values=records.mask_values,
            is_tiled=bool(records.tile),
            mask_colours=records.mask_colours,
            destination=destination,
            command=command,
            is_in_place=is_in_place,
        )
        return cls(reading, records, Selection(**selection), RunOptions(**run))
