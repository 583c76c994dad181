"""Turns a batch or a sample into tiles. A tuple has no names, so parts are told apart by shape."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfreel._dataset.preview import caption_of, class_name
from tfreel._errors import UsageError
from tfreel._images.display import Bands, Display
from tfreel._images.patches import Patch
from tfreel._images.pixels import has_channels_first
from tfreel._images.sheet import Tile
from tfreel._schema.conventions import is_dense_key

_MOST_PICTURES = 4


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "__array__")


def _as_numpy(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    return np.asarray(value) if _is_array(value) or isinstance(value, int | float) else value


def is_batch(data: Any) -> bool:
    first = data[0] if isinstance(data, tuple | list) and data else data
    return isinstance(first, Mapping) or _is_array(first)


def _samples(batch: Any, count: int) -> list[dict[Any, Any]]:
    if isinstance(batch, list | tuple) and isinstance(batch[0], Mapping):
        return [dict(sample) for sample in batch[:count]]
    if not isinstance(batch, Mapping):
        batch = dict(enumerate(batch if isinstance(batch, list | tuple) else [batch]))
    shapes = [value.shape for value in batch.values() if _is_array(value)]
    if all(len(shape) < 4 for shape in shapes) and any(
        len(shape) == 3 and shape[2] in (1, 3) for shape in shapes
    ):
        return [dict(batch)]  # one sample
    columns = {key: _as_numpy(value) for key, value in batch.items()}
    columns = {k: v for k, v in columns.items() if isinstance(v, list) or np.ndim(v)}
    count = min([count, *map(len, columns.values())])
    return [{key: values[i] for key, values in columns.items()} for i in range(count)]


def _add_label(tile: Tile, label: Any, classes: Sequence[str] | None) -> None:
    if label.ndim == 1 and tile.boxes is not None and len(label) == len(tile.boxes):
        named = [(int(number), class_name(classes, int(number))) for number in label]
        tile.box_classes = tile.box_classes or named
    elif not tile.caption:
        is_one_hot = label.ndim == 1 and len(label) > 1 and bool(np.isin(label, (0, 1)).all())
        is_class = is_one_hot or label.dtype.kind in "ui"
        tile.caption = caption_of(np.flatnonzero(label) if is_one_hot else label, classes, is_class)


def _stacked(value: Any) -> Any:
    """Under their stored key, the masks of objects are a list."""
    is_masks = isinstance(value, list) and value and all(np.ndim(part) == 2 for part in value)
    return np.stack(list(map(_as_numpy, value))) if is_masks else value


def _of_objects(arrays: list[tuple[str, Any]]) -> dict[str, Any]:
    """The instance masks and the keypoints: stacks with one entry a box, after the image."""
    counts = {len(value) for _, value in arrays if value.ndim == 2 and value.shape[1] == 4}
    stacks = [(name, value) for name, value in arrays if value.ndim == 3][1:]
    found = {}
    for name, value in stacks:
        if name.endswith(("mask", "masks", "keypoints")) or (not name and len(value) in counts):
            is_points = value.dtype.kind == "f" and value.shape[2] == 3
            found["keypoints" if is_points else "masks"] = value
    return found


def _tile(sample: dict[Any, Any], classes: Sequence[str] | None) -> Tile:
    parts = [(key if isinstance(key, str) else "", _as_numpy(v)) for key, v in sample.items()]
    parts = [(name, _stacked(value)) for name, value in parts]
    arrays = [(name, value) for name, value in parts if _is_array(value)]
    objects = _of_objects(arrays)
    arrays = [pair for pair in arrays if not any(pair[1] is own for own in objects.values())]
    pictures = [value for _, value in arrays if value.ndim == 3][:_MOST_PICTURES]
    planes = [value for _, value in arrays if value.ndim == 2]
    if not pictures and not planes:
        raise UsageError("This batch holds no array of images.")
    pictures = [
        picture.transpose(1, 2, 0)
        if has_channels_first((1, *picture.shape[1:]) if len(picture) == 2 else picture.shape)
        else picture
        for picture in pictures
    ]
    tile = Tile(pictures or [planes.pop(0)])
    tile.instances = [Patch.of(mask) for mask in objects.get("masks", ())]
    tile.points = objects.get("keypoints")
    names = {id(value): name for name, value in arrays}
    for plane in planes:
        is_numbered = plane.dtype.kind in "bui" and not is_dense_key(names[id(plane)])
        if plane.shape == tile.pictures[0].shape[:2] and is_numbered and tile.mask is None:
            tile.mask = plane
        elif plane.shape == tile.pictures[0].shape[:2]:
            tile.pictures.append(plane)
        elif plane.shape[1] == 4:
            tile.boxes = plane
    for name, value in parts:
        if isinstance(value, str) and name.endswith("filename"):
            tile.detail = value
        elif isinstance(value, str) and name.endswith(("class_name", "class/text", "label")):
            tile.caption = value
    for name, value in arrays:
        is_label = not name or name.endswith(("label", "labels", "class", "target"))
        if is_label and value.ndim <= 1 and value.dtype.kind in "uif":
            _add_label(tile, value, classes)
    return tile


def batch_tiles(
    batch: Any, count: int, classes: Sequence[str] | None, bands: Bands = ()
) -> list[Tile]:
    samples = _samples(batch, count)
    if not samples:
        raise UsageError("This batch is empty.")
    tiles = [_tile(sample, classes) for sample in samples]
    for place in range(max(len(tile.pictures) for tile in tiles)):
        holders = [tile.pictures for tile in tiles if place < len(tile.pictures)]
        own = [pictures[place] for pictures in holders]
        is_dense = place and (own[0].ndim == 2 or own[0].shape[2] == 2)
        display = Display.of(own, () if place else bands, missing=0 if is_dense else None)
        for pictures in holders:
            pictures[place] = display.show(pictures[place])
    return tiles
