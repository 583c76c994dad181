"""Brings annotations into the frame of the stored pixels, and deals with bad boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.convert import Converted
from tfreel._images.geometry import (
    area_scale,
    move_boxes,
    move_points,
    render_instance,
    render_mask,
)
from tfreel._images.masks import from_outline, to_classes
from tfreel._images.pixels import Pixels, upright, upright_boxes
from tfreel._images.steps import draw_ops
from tfreel._sources.items import Objects

LOST = "boxes dropped"
MOSTLY_OUTSIDE = "boxes clipped to less than half"
SPECK = "boxes smaller than a pixel kept"
_UNSURE = "annotations on a turned photo taken as upright; check them with `tfreel show`"
_FEWEST_PIXELS = 4  # converters turn boxes into fractions, and leave outlines and points alone
_MENDED = {
    "mostly past the edge": MOSTLY_OUTSIDE,
    "reversed": "reversed boxes mended",
    "past the edge": "boxes clipped to the image",
}


class BadBox(DataError):
    """Stops the run, where an ImageError would only skip the image."""


class Placed(NamedTuple):
    boxes: Pixels  # in pixels of the image that is stored
    kept: list[int]  # which objects they are
    was_unturned: bool  # the annotation ignored the photo's EXIF rotation


def _is_in_pixels(outline: Any) -> bool:
    if isinstance(outline, list):
        return any(map(_is_in_pixels, outline))
    return isinstance(outline, int | float) and outline >= _FEWEST_PIXELS


def _examine(
    boxes: Pixels, names: Sequence[str], height: int, width: int
) -> tuple[Pixels, list[str | None]]:
    """The boxes as they would be mended, and the worst fault of each."""
    with np.errstate(invalid="ignore", over="ignore"):
        first, second = boxes[:, :2], boxes[:, 2:]
        ordered = np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=1)
        clipped = ordered.clip(0, (width, height, width, height))
        area, area_inside = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (ordered, clipped))
        faults = {
            "without a class": [not name for name in names],
            "without coordinates": ~np.isfinite(boxes).all(axis=1),
            "with no area": area <= 0,
            "outside the image": area_inside <= 0,
            "mostly past the edge": area_inside < area / 2,
            "reversed": (ordered != boxes).any(axis=1),
            "past the edge": (np.abs(clipped - ordered) > 0.01).any(axis=1),
        }
    worst = [next((f for f, has in faults.items() if has[i]), None) for i in range(len(boxes))]
    return clipped, worst


@dataclass
class Scene:
    """The change from the annotated picture to the stored one."""

    image: Converted
    changes: list[str]

    def __post_init__(self) -> None:
        self.ops = draw_ops(self.image.steps, *self.image.source_size)

    def _is_unturned(self, size: tuple[int, ...] | None) -> bool:
        """Tools disagree on whether they apply EXIF rotation. The annotated size can tell."""
        height, width = self.image.source_size
        swaps_sides = self.image.orientation > 4 and height != width
        if swaps_sides and size in ((height, width), (width, height)):
            return size == (width, height)
        if self.image.orientation != 1 and _UNSURE not in self.changes:
            self.changes.append(_UNSURE)
        return False

    def _true_sizes(self) -> list[tuple[int, int]]:
        height, width = self.image.source_size
        return [(height, width), *([(width, height)] if self.image.orientation > 4 else [])]

    def mask(self, mask: Pixels) -> Pixels:
        if self._is_unturned(mask.shape):
            mask = upright(mask, self.image.orientation)
        height, width = self.image.source_size
        if abs(mask.shape[0] * width - mask.shape[1] * height) > max(height, width, *mask.shape):
            sizes = f"it is {mask.shape[0]}x{mask.shape[1]}, and the image {height}x{width}"
            raise ImageError(f"mask of another shape: {sizes}")
        if mask.shape != (height, width):
            self.changes.append("masks scaled to their image's size")
        return render_mask(mask, self.ops)

    def place(self, objects: Objects, policy: str, name: str) -> Placed:
        height, width = self.image.source_size
        boxes = np.array(objects.boxes, np.float64).reshape(-1, 4)
        is_unturned = bool(len(boxes)) and self._is_unturned(objects.size)
        if objects.fractions:
            boxes *= (height, width) * 2 if is_unturned else (width, height) * 2
        elif objects.size and objects.size not in self._true_sizes():
            stated = "was missing" if min(objects.size) <= 0 else "differed from the image's"
            self.changes.append(f"annotated size {stated}; the measured one was used")
        if is_unturned:
            boxes = upright_boxes(boxes, self.image.orientation, height, width)
        mended, faults = _examine(boxes, objects.names, height, width)
        kept = []
        for i, fault in enumerate(faults):
            if fault is None:
                kept.append(i)
            elif policy == "fail":
                raise BadBox(
                    f"{name}: box {i + 1}, {boxes[i].round(2).tolist()}, is {fault} "
                    f"({height}x{width}). Mend it, or pass --bad-boxes fix."
                )
            elif policy == "fix" and fault in _MENDED:
                kept.append(i)
                self.changes.append(_MENDED[fault])
            else:
                self.changes.append(f"{LOST}: {fault}")
        self.changes += [SPECK] * int((mended[kept, 2:] - mended[kept, :2] < 1).all(axis=1).sum())
        moved, survives = move_boxes(mended[kept], self.ops)
        self.changes += ["boxes cropped away by --fit crop"] * int((~survives).sum())
        return Placed(moved, np.array(kept, int)[survives].tolist(), is_unturned)

    def points(self, objects: Objects, placed: Placed, names: Sequence[str]) -> Pixels:
        height, width = self.image.source_size
        given = [objects.points[i] if objects.points else {} for i in placed.kept]
        rows = [own.get(name, (0, 0, 0)) for own in given for name in names]
        points = np.nan_to_num(np.array(rows, float).reshape(-1, 3), nan=-1)
        if objects.fractions and points[:, :2].max(initial=0) < _FEWEST_PIXELS:
            points[:, :2] *= (height, width) if placed.was_unturned else (width, height)
        if placed.was_unturned:
            corners = upright_boxes(points[:, [0, 1, 0, 1]], self.image.orientation, height, width)
            points[:, :2] = corners[:, :2]
        # Some tools write a confidence for the visibility.
        points[:, 2] = np.ceil(points[:, 2].clip(0, 2))
        moved = move_points(points.reshape(-1, len(names), 3), self.ops, None)
        lost = np.count_nonzero(points[:, 2]) - np.count_nonzero(moved[..., 2])
        self.changes += ["keypoints outside the image made invisible"] * int(lost)
        return moved

    def areas(self, areas: Sequence[float]) -> Pixels:
        return np.array(areas, np.float32) * np.float32(area_scale(self.ops))

    def instance(self, mask: Pixels) -> Pixels:
        return render_instance(mask, self.ops)

    def instances(self, objects: Objects, placed: Placed) -> Iterator[Pixels]:
        """Each object's mask; its box, if it has no outline."""
        height, width = self.image.source_size
        for i, (x0, y0, x1, y1) in zip(placed.kept, placed.boxes.tolist(), strict=True):
            outline = objects.outlines[i] if objects.outlines else None
            if outline is None or (isinstance(outline, list) and not outline):
                yield from_outline([[x0, y0, x1, y0, x1, y1, x0, y1]], *self.image.shape[:2])
                continue
            fractions = objects.fractions and not _is_in_pixels(outline)
            if placed.was_unturned:
                unturned = from_outline(outline, width, height, fractions=fractions)
                yield self.instance(upright(unturned, self.image.orientation))
            else:
                yield self.instance(from_outline(outline, height, width, fractions=fractions))

    def class_mask(self, objects: Objects, placed: Placed, numbers: list[int]) -> Pixels:
        """Where objects overlap the smaller one shows, so that it is not hidden."""
        mask = render_mask(np.zeros(self.image.source_size, np.uint16), self.ops)
        smallest = np.full(mask.shape, np.iinfo(np.int32).max)
        for number, instance in zip(numbers, self.instances(objects, placed), strict=True):
            area = np.count_nonzero(instance)
            shows = (instance != 0) & (area <= smallest)
            mask[shows], smallest[shows] = number, area
        return to_classes(mask, None)
