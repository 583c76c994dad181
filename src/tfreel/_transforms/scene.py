"""Finds the pictures among a sample's values, whatever a function has done to them."""

from typing import Any, NamedTuple

import numpy as np

from tfreel._images.geometry import Motion
from tfreel._images.masks import IGNORED
from tfreel._native import PictureKind
from tfreel._schema.conventions import dense_field, is_dense_key, is_image_key, is_mask_key
from tfreel._schema.pictures import padding_for
from tfreel._schema.scales import Size, simple_scale
from tfreel._schema.spatial import Form, Spatial
from tfreel._transforms.base import Sample

_MOST_COLOURS = 16  # no picture that is as narrow as a few channels has more


class Scene(NamedTuple):
    """The pictures that show one view, each with its channels last."""

    size: Size | None  # of the first
    forms: tuple[Form, ...]
    pictures: list[Any]
    apart: list[str]  # the keys of images, or lists of them, that each get draws of their own


def _channels_last(image: Any, channels: int) -> Any:
    """A function may have left what a model takes."""
    shape: tuple[int, ...] = getattr(image, "shape", ())
    is_planar = (
        len(shape) == 3 and shape[0] in (1, 3, channels) and shape[2] > max(_MOST_COLOURS, channels)
    )
    return np.moveaxis(np.asarray(image), 0, 2) if is_planar else image


def _is_single(value: Any) -> bool:
    return not isinstance(value, list | tuple) and np.ndim(value) in (2, 3)


def _is_view(value: Any, types: frozenset[tuple[str, int]]) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_view(part, types) for part in value)
    is_picture = isinstance(value, np.ndarray) and value.ndim in (3, 4)
    return is_picture and (value.dtype.name, value.shape[-1]) in types


def form_of(key: str, pixels: Any, motion: Motion, *, is_planar: bool = False) -> Form:
    """A mask that is no longer numbered is padded with nothing."""
    dtype, channels = pixels.dtype.newbyteorder("="), (*pixels.shape, 1)[2]
    if motion.kind == PictureKind.MASK and dtype.kind in "bf" and motion.fill == IGNORED:
        motion = motion._replace(fill=0)
    return Form(key, motion, dtype, channels, pixels.ndim == 2, is_planar)


def made_motion(key: str, pixels: Any, types: frozenset[tuple[str, int]]) -> Motion:
    if is_mask_key(key) and pixels.dtype.kind in "biu":
        return Motion(PictureKind.MASK, (key,), padding_for(pixels.dtype))
    is_named = is_image_key(key) and pixels.ndim == 3
    if (is_named or _is_view(pixels, types)) and not (is_dense_key(key) or is_mask_key(key)):
        return Motion(names=(key,))
    return dense_field(key, pixels.shape, pixels.dtype.name, None)._motion()._replace(names=(key,))


def made_views(sample: Sample, spatial: Spatial) -> list[str]:
    """Returns the fields that a function has added which geometry or colour may change."""
    made = ((key, value) for key, value in sample.items() if key not in spatial.stored)
    return [
        k
        for k, v in made
        if _is_view(v, spatial.pixel_types) or (isinstance(v, np.ndarray) and v.ndim in (2, 3))
    ]


def find_scene(sample: Sample, spatial: Spatial) -> Scene:
    """Whatever has the first picture's size, or a whole multiple or part of it, belongs to it."""
    types, forms, pictures = spatial.pixel_types, list[Form](), []
    apart = [key for key in spatial.lists if sample.get(key) is not None]
    made = [key for key in sample if key not in spatial.stored and key not in spatial.pictures]
    made = sorted(made, key=lambda key: key != "image") if spatial.sees_made_fields else []
    size: Size | None = None
    for key in (*spatial.pictures, *made):
        value, stored = sample.get(key), spatial.forms.get(key)
        if key in spatial.images or key == "image":
            value = _channels_last(value, stored.channels if stored else 3)
        if value is None or not (_is_single(value) and (stored or isinstance(value, np.ndarray))):
            is_image = value is not None and key in spatial.images
            apart += [key] if is_image or (not stored and _is_view(value, types)) else []
            continue
        pixels = np.asarray(value)
        is_planar = pixels.ndim == 3 and pixels.shape[:2] != size == pixels.shape[1:]
        pixels = np.moveaxis(pixels, 0, 2) if is_planar else pixels
        motion = stored.motion if stored else made_motion(key, pixels, types)
        is_image, own = motion.kind == PictureKind.IMAGE, (pixels.shape[0], pixels.shape[1])
        scale = simple_scale(own, size, 1) if size else (1, 1) if stored or is_image else None
        # A matrix may be a whole part of the image's size by chance, so its name has to agree.
        is_related = is_image or own == size or is_mask_key(key) or is_dense_key(key)
        if (
            pixels.dtype.kind not in "biuf"
            or not pixels.size
            or not (stored or (scale and is_related))
        ):
            apart += [key] if is_image else []
            continue
        if scale and key not in spatial.of_any_scale:
            motion = motion._replace(scale=scale)
        size = size or own
        forms.append(form_of(key, pixels, motion, is_planar=is_planar and not is_image))
        pictures.append(pixels)
        types |= {(pixels.dtype.name, forms[-1].channels)} if is_image else set()
    return Scene(size or spatial.size_of(sample), tuple(forms), pictures, apart)
