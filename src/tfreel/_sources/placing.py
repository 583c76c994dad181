"""Brings annotations into the frame of the upright picture, and deals with bad boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.geometry import resized
from tfreel._images.keep import upright_frame
from tfreel._images.patches import Patch, from_outline
from tfreel._images.pixels import Pixels, upright, upright_boxes
from tfreel._schema.record import size_of
from tfreel._schema.scales import Scale, simple_scale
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


def _is_in_pixels(outline: Any) -> bool:
    if isinstance(outline, list):
        return any(map(_is_in_pixels, outline))
    return isinstance(outline, int | float) and outline >= _FEWEST_PIXELS


def _examine(
    boxes: Pixels, names: Sequence[str], height: int, width: int
) -> tuple[Pixels, list[str | None]]:
    """Returns the boxes as they would be mended, and the worst fault of each."""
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


class Frame:
    """The upright picture of one item. What has to be mended is added to `changes`."""

    def __init__(self, picture: bytes | Pixels, changes: list[str]) -> None:
        is_file = isinstance(picture, bytes)
        self.size, self._orientation = upright_frame(picture) if is_file else (size_of(picture), 1)  # type: ignore[arg-type]
        self.changes = changes

    def orientation_of(self, size: tuple[int, ...] | None) -> int:
        """Returns the turn that an annotation of that size still needs.

        Tools disagree on whether they apply EXIF rotation. The annotated size can tell.
        """
        height, width = self.size
        if self._orientation > 4 and height != width and size in (self.size, (width, height)):
            return 1 if size == self.size else self._orientation
        if self._orientation != 1 and _UNSURE not in self.changes:
            self.changes.append(_UNSURE)
        return 1

    def could_have(self, size: tuple[int, int]) -> bool:
        return size == self.size or (self._orientation > 4 and size == self.size[::-1])

    @property
    def is_turned(self) -> bool:
        return self._orientation != 1

    def upright(self, values: Pixels) -> Pixels:
        return upright(values, self.orientation_of(values.shape[:2]))

    def check_mask(self, shape: tuple[int, ...]) -> None:
        height, width = self.size
        if abs(shape[0] * width - shape[1] * height) > max(height, width, *shape):
            sizes = f"it is {shape[0]}x{shape[1]}, and the image {height}x{width}"
            raise ImageError(f"mask of another shape: {sizes}")

    def mask(self, mask: Pixels, scale: Scale) -> Pixels:
        """`scale` is that of the dataset's masks."""
        self.check_mask((mask := self.upright(mask)).shape)
        if simple_scale((mask.shape[0], mask.shape[1]), self.size, 1) == scale:
            return mask
        self.changes.append("masks scaled to their image's size")
        height, width = (
            max(1, round(side * by)) for side, by in zip(self.size, scale, strict=True)
        )
        return resized(mask, height, width, is_mask=True)


class PlacedObjects:
    """The objects that `policy`, which is that of --bad-boxes, keeps."""

    def __init__(self, objects: Objects, frame: Frame, policy: str, name: str) -> None:
        self._objects, self._frame = objects, frame
        boxes = np.array(objects.boxes, np.float64).reshape(-1, 4)
        self._turn = frame.orientation_of(objects.size) if len(boxes) else 1
        self._drawn_size = frame.size[::-1] if self._turn > 4 else frame.size
        if objects.fractions:
            boxes *= self._drawn_size[::-1] * 2
        elif objects.size and not frame.could_have(objects.size):
            stated = "was missing" if min(objects.size) <= 0 else "differed from the image's"
            frame.changes.append(f"annotated size {stated}; the measured one was used")
        self.boxes = boxes if self._turn == 1 else upright_boxes(boxes, self._turn, *frame.size)
        self._kept = list(range(len(boxes)))
        height, width = frame.size
        # NumPy takes several times as long over the few boxes of a usual image.
        are_sound = (
            0 <= a <= c - 1 <= width - 1 and 0 <= b <= d - 1 <= height - 1
            for a, b, c, d in self.boxes.tolist()
        )
        if not (all(are_sound) and all(objects.names)):
            self._mend(policy, name)

    def _mend(self, policy: str, name: str) -> None:
        frame, self._kept = self._frame, []
        mended, faults = _examine(self.boxes, self._objects.names, *frame.size)
        for i, fault in enumerate(faults):
            if fault and policy == "fail":
                raise BadBox(
                    f"{name}: box {i + 1}, {self.boxes[i].round(2).tolist()}, is {fault} "
                    f"({frame.size[0]}x{frame.size[1]}). Mend it, or pass --bad-boxes fix."
                )
            if not fault or (policy == "fix" and fault in _MENDED):
                self._kept.append(i)
                frame.changes += [_MENDED[fault]] if fault else []
            else:
                frame.changes.append(f"{LOST}: {fault}")
        self.boxes = mended[self._kept]
        frame.changes += [SPECK] * int(
            (self.boxes[:, 2:] - self.boxes[:, :2] < 1).all(axis=1).sum()
        )

    def of(self, values: Sequence[Any] | None, default: Any = None) -> list[Any]:
        """Returns the kept objects' entries of a list that has one for each."""
        if values and len(values) == len(self._kept):
            return list(values)
        return [values[i] if values else default for i in self._kept]

    def points(self, names: Sequence[str]) -> Pixels:
        rows = [
            own.get(name, (0, 0, 0)) for own in self.of(self._objects.points, {}) for name in names
        ]
        points = np.nan_to_num(np.array(rows, float).reshape(-1, 3), nan=-1)
        if self._objects.fractions and points[:, :2].max(initial=0) < _FEWEST_PIXELS:
            points[:, :2] *= self._drawn_size[::-1]
        points[:, :2] = upright_boxes(points[:, [0, 1, 0, 1]], self._turn, *self._frame.size)[:, :2]
        # Some tools write a confidence for the visibility.
        points[:, 2] = np.ceil(points[:, 2].clip(0, 2))
        return points.reshape(-1, len(names), 3)

    def masks(self) -> list[Patch]:
        """Returns each object's mask, which is its box if it has no outline."""
        masks = []
        for outline, (x0, y0, x1, y1) in zip(
            self.of(self._objects.outlines), self.boxes.tolist(), strict=True
        ):
            if outline is None or (isinstance(outline, list) and not outline):
                masks.append(from_outline([[x0, y0, x1, y0, x1, y1, x0, y1]], *self._frame.size))
                continue
            fractions = self._objects.fractions and not _is_in_pixels(outline)
            drawn = from_outline(outline, *self._drawn_size, fractions=fractions)
            masks.append(drawn if self._turn == 1 else drawn.upright(self._turn))
        return masks

    def areas(self, masks: list[Patch] | None) -> Pixels:
        """COCO's size bands go by the area, so a missing one is measured."""
        stated = None if self._objects.fractions else (self._objects.extras or {}).get("area")
        areas = self.of(stated)
        for n, area in enumerate(areas):
            if not area or area != area:
                areas[n] = (
                    masks[n].area if masks else (self.boxes[n, 2:] - self.boxes[n, :2]).prod()
                )
        return np.array(areas, np.float32)
