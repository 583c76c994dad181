"""Moves all of a sample's spatial fields together."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._images.geometry import fitted, move_boxes, render, render_instance
from tfreel._native import CropPlan
from tfreel._schema.kinds import Sequence
from tfreel._schema.schema import Schema
from tfreel._schema.spatial_kinds import Boxes, Image, Mask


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
        coordinates = [
            key
            for key in keys
            if key in schema.object_keys
            and key not in (*instances, *boxes[:1])
            and (key in field.keys or "keypoint" in key or key.endswith(("mask", "min", "max")))
        ]
        immovable = (*boxes[1:], *coordinates)
        frames = lists_of(Image)
        return cls(images, masks, frames, instances, next(iter(boxes), None), parallel, immovable)

    def check_movable(self, also: tuple[str, ...] = ()) -> None:
        if stuck := self.immovable + also:
            raise UsageError(
                f"A crop, resize or flip cannot move {', '.join(map(repr, stuck))} with "
                "the image. Leave that out with fields=[...]; the role 'boxes' does move."
            )

    def size_of(self, sample: dict[str, Any]) -> tuple[int, int] | None:
        pictures = [sample.get(key) for key in self.images + self.masks]
        pictures += [frame for key in self.frames for frame in (sample.get(key) or [])[:1]]
        return next((picture.shape[:2] for picture in pictures if picture is not None), None)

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

    def move_pictures(self, sample: dict[str, Any], plan: CropPlan) -> None:
        for key in self.images + self.masks:
            if sample.get(key) is not None:
                sample[key] = render(np.asarray(sample[key]), plan, is_mask=key in self.masks)

    def move_others(self, sample: dict[str, Any], plan: CropPlan) -> None:
        """All but single images and masks, which can be moved while they are decoded."""
        if self.boxes in sample:
            count = len(sample[self.boxes])
            sample[self.boxes], kept = move_boxes(np.reshape(sample[self.boxes], (-1, 4)), plan)
            self.keep_boxes(sample, np.flatnonzero(kept), count)
        for key in self.frames:
            if sample.get(key):
                sample[key] = [render(frame, plan) for frame in sample[key]]
        for key in self.instances:
            if sample.get(key):
                sample[key] = [render_instance(m, fitted(plan, *m.shape)) for m in sample[key]]
