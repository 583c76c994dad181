"""Which of a sample's fields move together."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._images.geometry import AS_IMAGE, Motion
from tfreel._native import PictureKind
from tfreel._schema.boxes import Boxes
from tfreel._schema.keypoints import POINT_COUNTS, Keypoints
from tfreel._schema.kinds import Sequence
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.schema import Schema

_LEFT = re.compile(r"(?<![a-z])left(?![a-z])", re.IGNORECASE)


class Form(NamedTuple):
    """A picture as the core takes it."""

    key: str
    motion: Motion
    dtype: np.dtype[Any]
    channels: int
    is_flat: bool = False  # it has no axis for its one channel
    is_planar: bool = False  # a function has left its channels first, and they stay so

    @property
    def is_image(self) -> bool:
        return self.motion.kind == PictureKind.IMAGE


def _form(schema: Schema, key: str, scale: tuple[float, float] | None) -> Form:
    own = getattr(schema[key], "item", schema[key])
    assert isinstance(own, Image)
    names = key, *(role for role, holder in schema.roles.items() if holder == key != role)
    motion = own._motion()._replace(names=names, scale=scale or (1, 1))
    return Form(key, motion, np.dtype(own.dtype), own._channels, own._is_flat)


@dataclass(frozen=True)
class Spatial:
    """The keys that geometry acts on, by kind."""

    images: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    dense: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()  # of images
    instances: tuple[str, ...] = ()  # lists of masks, one a box
    boxes: str | None = None
    parallel: tuple[str, ...] = ()
    immovable: tuple[str, ...] = ()  # coordinates in a form that cannot be moved
    stored: frozenset[str] = frozenset()  # the fields that no function has made
    pixel_types: frozenset[tuple[str, int]] = frozenset()  # the type and channels of the images
    more_boxes: tuple[str, ...] = ()  # further boxes, with no fields beside them
    points: str | None = None
    flip_order: tuple[int, ...] | None = None  # of the points; None if it is not known
    forms: Mapping[str, Form] = field(default_factory=dict)  # of the pictures and lists, as stored
    of_any_scale: frozenset[str] = frozenset()  # their sizes have nothing to do with the first's
    lists_are_clips: bool = False  # their images share their draws, as a video's frames must
    sees_made_fields: bool = True

    @classmethod
    def of(
        cls,
        schema: Schema,
        keys: Collection[str],
        scales: Mapping[str, tuple[float, float] | None] | None = None,
    ) -> "Spatial":
        def lists_of(kind: type[Image]) -> tuple[str, ...]:
            fields = ((key, schema[key]) for key in keys)
            return tuple(k for k, f in fields if isinstance(f, Sequence) and type(f.item) is kind)

        images, masks, dense, boxes = (
            tuple(key for key in schema.keys_of(kind) if key in keys)
            for kind in (Image, Mask, Dense, Boxes)
        )
        first = schema[boxes[0]] if boxes else Boxes()
        assert isinstance(first, Boxes)
        parallel = tuple(key for key in first.parallel if key in keys)
        instances, lists, scales = lists_of(Mask), lists_of(Image), scales or {}
        points = next((key for key in schema.keys_of(Keypoints) if key in parallel), None)
        coordinates = [
            key
            for key in keys
            if key in schema.object_keys
            and key not in (*instances, *boxes, points, points and POINT_COUNTS)
            and (key in first.keys or "keypoint" in key or key.endswith(("mask", "min", "max")))
        ]
        more = tuple(key for key in boxes[1:] if not getattr(schema[key], "parallel", ()))
        pictures = [own for own in schema.values() if type(own) is Image]
        types = {(picture.dtype, picture._channels) for picture in pictures}
        return cls(
            images,
            masks,
            dense,
            lists,
            instances,
            next(iter(boxes), None),
            parallel,
            (*(key for key in boxes[1:] if key not in more), *coordinates),
            # Pixels of unknown shape become a picture when a function gives them one.
            frozenset(set(schema) - {schema.roles.get("image") if not pictures else None}),
            frozenset(types or {("uint8", 1), ("uint8", 3)}),
            more,
            points,
            getattr(schema.get(points or ""), "_flip_order", None),
            {k: _form(schema, k, scales.get(k)) for k in images + masks + dense + lists},
            frozenset(key for key, scale in scales.items() if scale is None),
            schema.payload == "SequenceExample",
        )

    @property
    def pictures(self) -> tuple[str, ...]:
        """The steps are drawn for the first."""
        return self.images + self.masks + self.dense

    @property
    def moved(self) -> frozenset[str]:
        """All the fields that geometry can change."""
        lists = (*self.lists, *self.instances, *filter(None, [self.boxes]), *self.parallel)
        return frozenset((*self.pictures, *lists, *self.more_boxes))

    @property
    def vectors(self) -> tuple[str, ...]:
        return tuple(key for key in self.dense if self.motion_of(key).vector_axes)

    @property
    def stereo_pairs(self) -> list[tuple[str, str]]:
        """The pictures whose names differ only in "left" and "right"."""
        keys = {key.lower(): key for key in self.pictures}
        twins = ((key, keys.get(_LEFT.sub("right", key).lower(), key)) for key in self.pictures)
        scale = {key: self.motion_of(key).scale for key in self.pictures}
        return [(a, b) for a, b in twins if a != b and scale[a] == scale[b]]

    def motion_of(self, key: str) -> Motion:
        return self.forms[key].motion if key in self.forms else AS_IMAGE._replace(names=(key,))

    def of_images(self, names: Collection[str]) -> "Spatial":
        """Returns what a step sees that is given only those images."""
        named = (key for key in self.images if set(names) & set(self.motion_of(key).names))
        return Spatial(tuple(named), stored=self.stored, forms=self.forms, sees_made_fields=False)

    def check_movable(self, also: tuple[str, ...] = ()) -> None:
        if stuck := self.immovable + also:
            raise UsageError(
                f"A crop, resize or flip cannot move {', '.join(map(repr, stuck))} with "
                "the image. Leave that out with fields=[...]; the role 'boxes' does move."
            )

    def check_flippable(self) -> None:
        if self.points and self.flip_order is None:
            raise UsageError(
                "A flip exchanges left and right keypoints, and the data does not say which those "
                f"are. Open it with schema={{{self.points!r}: tfreel.Keypoints(pairs=[(1, 2)])}}, "
                "or with pairs=() if no point has another side."
            )

    def size_of(self, sample: dict[str, Any]) -> tuple[int, int] | None:
        """That of the first single picture. A function may have left a stack of views instead."""
        pictures: list[Any] = [sample.get(key) for key in self.pictures]
        pictures += [
            sample[k][0] for k in self.lists if sample.get(k) is not None and len(sample[k])
        ]
        shapes: Any = (getattr(picture, "shape", ()) for picture in pictures)
        return next(((shape[0], shape[1]) for shape in shapes if len(shape) in (2, 3)), None)

    def keep_boxes(self, sample: dict[str, Any], kept: Any, count: int) -> None:
        """Leaves the entries at the indices `kept` in each field that runs beside the boxes."""
        for key in self.parallel:
            values = sample.get(key)
            if values is None or not len(values):
                continue
            if len(values) != count:
                raise ImageError(f"{key!r} has {len(values)} entries for {count} boxes")
            is_array = isinstance(values, np.ndarray)
            sample[key] = values[kept] if is_array else [values[i] for i in kept]
