"""Pads the pictures of a batch, below and to the right, to one size."""

from typing import Any

import numpy as np

from tfreel._batching.fields import SIZE
from tfreel._batching.sent import SentImages
from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._schema.spatial import Spatial
from tfreel._transforms.base import Sample
from tfreel._transforms.scene import form_of, made_motion

Size = tuple[int, int]


def _size_of(picture: Any, slot: int, is_planar: bool) -> Size:
    if isinstance(picture, SentImages):
        return picture.size_of(slot)
    if np.ndim(picture) not in (2, 3) or isinstance(picture, list):
        raise UsageError("pad_to_multiple needs one image a sample. Give views a fixed size.")
    height, width = picture.shape[1:] if is_planar and picture.ndim == 3 else picture.shape[:2]
    return height, width


def _place(picture: Pixels, into: Pixels, fill: float) -> Pixels:
    into[tuple(map(slice, picture.shape))] = picture
    for axis, side in enumerate(picture.shape):
        into[(*[slice(None)] * axis, slice(side, None))] = fill
    return into


def _shape(picture: Pixels, size: Size, is_planar: bool) -> tuple[int, ...]:
    return (len(picture), *size) if is_planar and picture.ndim == 3 else (*size, *picture.shape[2:])


def pad_samples(
    samples: list[Sample], spatial: Spatial, multiple: int, is_planar: bool
) -> dict[str, Any]:
    """Changes the samples, and gives the arrays whose rows their pictures then are."""
    keys = [key for key in spatial.pictures if key in samples[0]]
    motions = {key: spatial.motion_of(key) for key in keys}

    def sizes_of(key: str) -> list[Size]:
        is_turned = is_planar and key not in spatial.masks
        return [_size_of(sample[key], slot, is_turned) for slot, sample in enumerate(samples)]

    sizes = {key: sizes_of(key) for key in keys}
    for key in samples[0].keys() - spatial.stored:  # those that a function has added
        are_arrays = all(
            isinstance(s.get(key), np.ndarray) and s[key].ndim in (2, 3) for s in samples
        )
        if are_arrays and sizes_of(key) == sizes[keys[0]]:
            sizes[key], motions[key] = (
                sizes_of(key),
                made_motion(key, samples[0][key], spatial.pixel_types),
            )
    largest = np.max([np.max(own, 0) / motions[key].scale for key, own in sizes.items()], 0)
    common = np.ceil(largest.round(6) / multiple).astype(int) * multiple
    filled: dict[str, Any] = {}
    for key, motion in motions.items():
        height, width = np.ceil((common * motion.scale).round(6)).astype(int).tolist()
        own = [sample for sample in samples if not isinstance(sample[key], SentImages)]
        if len(own) < len(samples):
            sent = next(s[key] for s in samples if isinstance(s[key], SentImages))
            sent.pad_to((height, width), is_planar)
        if own:
            shape = _shape(own[0][key], (height, width), is_planar)
            dtype = np.result_type(*{sample[key].dtype for sample in own})
            if len({_shape(sample[key], (1, 1), is_planar) for sample in own}) > 1:
                raise UsageError(
                    f"The images in {key!r} differ in their channels, so they do not make one "
                    "batch. Use RandomGrayscale or Grayscale(3), which keep three."
                )
            rows = np.empty((len(own), *shape), dtype)
            for sample, row in zip(own, rows, strict=True):
                sample[key] = _place(sample[key], row, form_of(key, row, motion).motion.fill)
        filled[key] = sent if len(own) < len(samples) else rows
    for sample, size in zip(samples, np.array(sizes[keys[0]], np.int64), strict=True):
        sample[SIZE] = size
        for key in (key for key in spatial.instances if sample.get(key) is not None):
            dtype = sample[key][0].dtype if len(sample[key]) else np.dtype(np.uint8)
            masks = np.zeros((len(sample[key]), *common), dtype)
            for mask, row in zip(sample[key], masks, strict=True):
                row[: mask.shape[0], : mask.shape[1]] = mask
            sample[key] = masks
    return filled
