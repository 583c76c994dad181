"""Which of a sample's fields move together."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._schema.boxes import Boxes
from tfreel._schema.keypoints import POINT_COUNTS, Keypoints
from tfreel._schema.kinds import Sequence
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.schema import Schema


@dataclass(frozen=True)
class Spatial:
    """The keys that geometry acts on, by kind."""

    images: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    frames: tuple[str, ...] = ()  # lists of images
    instances: tuple[str, ...] = ()  # lists of masks, one a box
    boxes: str | None = None
    parallel: tuple[str, ...] = ()
    immovable: tuple[str, ...] = ()  # coordinates in a form that cannot be moved
    stored: frozenset[str] = frozenset()  # the fields that no function has made
    pixel_types: frozenset[tuple[str, int]] = frozenset()  # the type and channels of the images
    more_boxes: tuple[str, ...] = ()  # further boxes, with no fields beside them
    points: str | None = None
    flip_order: tuple[int, ...] | None = None  # of the points; None if it is not known

    @classmethod
    def of(cls, schema: Schema, keys: Collection[str]) -> "Spatial":
        def lists_of(kind: type[Image]) -> tuple[str, ...]:
            fields = ((key, schema[key]) for key in keys)
            return tuple(k for k, f in fields if isinstance(f, Sequence) and type(f.item) is kind)

        images, masks, boxes = (
            tuple(key for key in schema.keys_of(kind) if key in keys)
            for kind in (Image, Mask, Boxes)
        )
        field = schema[boxes[0]] if boxes else Boxes()
        assert isinstance(field, Boxes)
        parallel = tuple(key for key in field.parallel if key in keys)
        instances = lists_of(Mask)
        points = next((key for key in schema.keys_of(Keypoints) if key in parallel), None)
        coordinates = [
            key
            for key in keys
            if key in schema.object_keys
            and key not in (*instances, *boxes, points, points and POINT_COUNTS)
            and (key in field.keys or "keypoint" in key or key.endswith(("mask", "min", "max")))
        ]
        more = tuple(key for key in boxes[1:] if not getattr(schema[key], "parallel", ()))
        immovable = (*(key for key in boxes[1:] if key not in more), *coordinates)
        frames = lists_of(Image)
        pictures = [field for field in schema.values() if type(field) is Image]
        types = {(picture.dtype, picture.channels or 3) for picture in pictures}
        # Pixels of unknown shape become a picture when a function gives them one.
        stored = set(schema) - {schema.roles.get("image") if not pictures else None}
        return cls(
            images,
            masks,
            frames,
            instances,
            next(iter(boxes), None),
            parallel,
            immovable,
            frozenset(stored),
            frozenset(types or {("uint8", 1), ("uint8", 3)}),
            more,
            points,
            getattr(schema.get(points or ""), "_flip_order", None),
        )

    @property
    def moved(self) -> frozenset[str]:
        """All the fields that geometry can change."""
        lists = (*self.frames, *self.instances, *filter(None, [self.boxes]), *self.parallel)
        return frozenset((*self.images, *self.masks, *lists, *self.more_boxes))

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
        pictures: list[Any] = [sample.get(key) for key in self.images + self.masks]
        pictures += [
            sample[k][0] for k in self.frames if sample.get(k) is not None and len(sample[k])
        ]
        shapes = (
            np.shape(picture) for picture in pictures if not isinstance(picture, list | tuple)
        )
        return next(((shape[0], shape[1]) for shape in shapes if len(shape) in (2, 3)), None)

    def made_views(self, sample: dict[str, Any]) -> list[str]:
        """The fields that a function has added which have the image's type and channels."""

        def is_view(value: Any) -> bool:
            if isinstance(value, list | tuple):
                return bool(value) and all(map(is_view, value))
            is_picture = isinstance(value, np.ndarray) and value.ndim in (3, 4)
            return is_picture and (value.dtype.name, value.shape[-1]) in self.pixel_types

        return [key for key, value in sample.items() if key not in self.stored and is_view(value)]

    def made_pictures(self, sample: dict[str, Any]) -> list[str]:
        """The arrays that a function has added which have the image's channels, in any type."""
        counts = {channels for _, channels in self.pixel_types}
        made = ((key, value) for key, value in sample.items() if key not in self.stored)
        return [
            k for k, v in made if isinstance(v, np.ndarray) and v.ndim == 3 and v.shape[2] in counts
        ]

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
