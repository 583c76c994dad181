"""A labelled contact sheet of a dataset or a batch."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._dataset.preview import caption_of, class_name, preview
from tfreel._errors import UsageError
from tfreel._images.sheet import Pen, Tile, draw_sheet, image_html
from tfreel._report import Line, Part, Report, as_html
from tfreel._storage import PathLike, locate
from tfreel._text import check_count, count_of, listed
from tfreel._tools.inspect import shape_option
from tfreel._tools.opening import Shape, joined, open_splits
from tfreel._writing.writer import already_exists

MAX_TILES = 400
_FORMATS = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}


@dataclass(repr=False)
class Sheet(Report):
    """`image` is the sheet, as a Pillow image."""

    records: list[int]
    captions: list[str]
    output: str | None
    guessed_shape: str | None
    faults: list[str]
    warnings: list[str]
    _image: Any

    @property
    def image(self) -> Any:
        return self._image

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        location = locate(path)
        kind = _FORMATS.get(location.name.rpartition(".")[2].lower())
        if kind is None:
            raise UsageError(f"{location}: a sheet's name ends in .png, .jpg or .webp.")
        if location.exists() and not overwrite:
            raise already_exists(location)
        with location.writing(replace=overwrite) as file:
            self._image.save(file, kind, quality=90)
        self.output = str(location)

    def _parts(self) -> Iterator[Part]:
        yield Line(
            f"Drew {count_of(len(self.records), 'record')}"
            + (f" into {self.output}" if self.output else ""),
            "title",
        )
        yield from (Line(text, "warning") for text in self.warnings + self.faults)

    def _repr_html_(self) -> str:
        return image_html(self._image) + "".join(map(as_html, list(self._parts())[1:]))

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self._image.save(file, "PNG")
        return file.getvalue()


def _array(value: Any) -> Any:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _is_batch(data: Any) -> bool:
    first = data[0] if isinstance(data, tuple | list) and data else data
    return isinstance(first, Mapping) or (hasattr(first, "shape") and hasattr(first, "__array__"))


def _batch_tiles(batch: Any, count: int, classes: Sequence[str] | None) -> list[Tile]:
    """The parts of a batch are told apart by their shapes, since a tuple has no names."""
    parts = (
        batch
        if isinstance(batch, Mapping)
        else dict(enumerate(batch if isinstance(batch, tuple | list) else [batch]))
    )
    arrays = {key: _array(value) for key, value in parts.items() if hasattr(value, "shape")}
    images = [a for a in arrays.values() if a.ndim == 4] or [
        a for a in arrays.values() if a.ndim == 3
    ][:1]
    if not images:
        raise UsageError("This batch holds no array of images.")
    images = [
        a.transpose(0, 2, 3, 1) if a.ndim == 4 and a.shape[1] <= 4 < a.shape[3] else a
        for a in images
    ]
    tiles = [Tile([stack[i] for stack in images[:4]]) for i in range(min(count, len(images[0])))]
    for key, values in parts.items():
        name = "" if isinstance(key, int) else key
        for tile, value in zip(tiles, values, strict=False):
            if isinstance(value, str):
                tile.caption = (
                    value if name.endswith(("class_name", "class/text")) else tile.caption
                )
                tile.detail = value if name.endswith("filename") else tile.detail
                continue
            value = _array(value) if hasattr(value, "shape") else np.empty((0, 0, 0))
            is_label = not name or name.endswith("label") or name.endswith("labels")
            if (
                value.ndim == 2
                and value.shape == tile.pictures[0].shape[:2]
                and images[0].ndim == 4
                and value.dtype.kind in "ui"
            ):
                tile.mask = value
            elif value.ndim == 2 and value.shape[1] == 4:
                tile.boxes = value
            elif (
                is_label
                and value.ndim == 1
                and tile.boxes is not None
                and len(value) == len(tile.boxes)
            ):
                tile.box_classes = tile.box_classes or [
                    (int(n), class_name(classes, int(n))) for n in value
                ]
            elif is_label and value.ndim <= 1 and not tile.caption and value.dtype.kind != "b":
                is_hot = value.ndim == 1 and np.isin(value, (0, 1)).all()
                tile.caption = caption_of(
                    np.flatnonzero(value) if is_hot else value,
                    classes,
                    bool(is_hot) or value.dtype.kind in "ui",
                )
    return tiles


def show(
    data: Any,
    output: PathLike | None = None,
    n: int = 16,
    *,
    split: str | None = None,
    shape: Shape = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Sheet:
    """Draws `n` records chosen at random, or the first `n` of a loader's batch.

    `classes` names a batch's labels. The result displays in a notebook.
    """
    n, guess, warnings = check_count("-n", n, 1, MAX_TILES), None, []
    if _is_batch(data):
        tiles = _batch_tiles(data, n, classes)
        indices, title, note = list(range(len(tiles))), "", ""
    else:
        whole = joined(open_splits(data, split, shape, forgives_damage=True))
        shards = whole._shards
        # Data that has to be fetched or inflated whole is shown from its first shard.
        is_costly = shards.files[0].is_cached and not (
            whole._description.catalog.manifest and shards.files[0].compression == "none"
        )
        size = (
            min(len(whole), max(shards.counts[0], n))
            if is_costly and sum(shards.sizes) > 64 << 20
            else len(whole)
        )
        positions = np.arange(min(n, size), dtype=np.int64)
        indices = sorted(_native.permute(positions, size, max(size, 1), seed % 2**64).tolist())
        tiles, guess = preview(whole, indices)
        title = whole._description.catalog.name
        if not any(tile.pictures or tile.mask is not None or tile.fault for tile in tiles):
            raise UsageError(
                f"{title} holds no images of known shape. `tfreel inspect` and `tfreel cat` show what it does hold; --shape describes raw pixels."
            )
        note = f"{len(tiles):,} of {count_of(len(whole), 'record')}"
        if guess:
            note += f"  ·  shape guessed: {shape_option(guess)}"
            warnings.append(
                f"No shape is stored, so it was guessed: --shape {shape_option(guess)}. `tfreel inspect` lists others that fit."
            )
    pen = Pen()
    image = draw_sheet(tiles, title, note, pen)
    if pen.undrawn:
        warnings.append(
            f"No installed font has the letters of {listed(set(pen.undrawn), 3)}. Install one, such as Noto Sans CJK (fonts-noto-cjk)."
        )
    faults = [tile.fault for tile in tiles if tile.fault]
    sheet = Sheet(
        indices,
        [tile.caption for tile in tiles],
        None,
        guess and shape_option(guess),
        faults,
        warnings,
        image,
    )
    if output is not None:
        sheet.save(output, overwrite=overwrite)
    return sheet
