"""Brings annotations into the frame of the stored pixels, and deals with bad boxes."""

from dataclasses import dataclass

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.convert import Converted
from tfreel._images.geometry import fitted, make_plan, move_boxes, render, render_instance
from tfreel._images.masks import from_outline
from tfreel._images.pixels import Pixels, upright, upright_boxes
from tfreel._sources.items import Objects

LOST = "boxes dropped"
MOSTLY_OUTSIDE = "boxes clipped to less than half"


class BadBox(DataError):
    """Stops the run, where an ImageError would only skip the image."""


@dataclass
class Scene:
    """The change from the annotated picture to the stored one."""

    image: Converted
    changes: list[str]

    def __post_init__(self) -> None:
        self.plan = make_plan(self.image.steps, *self.image.source_size)

    def _is_in_stored_frame(self, size: tuple[int, ...] | None) -> bool:
        """Tools disagree on whether they apply EXIF rotation. The annotated size can tell."""
        height, width = self.image.source_size
        if self.image.orientation == 1:
            return False
        if (
            self.image.orientation > 4
            and height != width
            and size in ((height, width), (width, height))
        ):
            return size == (width, height)
        self.changes.append(
            "annotations on a turned photo taken as upright; check them with `tfreel show`"
        )
        return False

    def mask(self, mask: Pixels) -> Pixels:
        if self._is_in_stored_frame(mask.shape):
            mask = upright(mask, self.image.orientation)
        height, width = self.image.source_size
        if abs(mask.shape[0] * width - mask.shape[1] * height) > max(height, width, *mask.shape):
            raise ImageError(
                f"mask of another shape: it is {mask.shape[0]}x{mask.shape[1]}, and the image {height}x{width}"
            )
        if mask.shape != (height, width):
            self.changes.append("masks scaled to their image's size")
        return render(mask, self.plan, is_mask=True)

    def boxes(self, objects: Objects, policy: str, name: str) -> tuple[Pixels, list[int], bool]:
        """Pixel boxes, which objects they are, and whether the annotation was in the stored frame."""
        height, width = self.image.source_size
        boxes = np.array(objects.boxes, np.float64).reshape(-1, 4)
        is_stored = bool(len(boxes)) and self._is_in_stored_frame(objects.size)
        if objects.fractions:
            boxes *= (width, height, width, height)
        elif objects.size and not is_stored and objects.size != (height, width):
            stated = "was missing" if min(objects.size) <= 0 else "differed from the image's"
            self.changes.append(f"annotated size {stated}; the measured one was used")
        if is_stored:
            boxes = upright_boxes(boxes, self.image.orientation, height, width)
        with np.errstate(invalid="ignore"):
            ordered = np.concatenate(
                [np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])], 1
            )
            clipped = ordered.clip(0, (width, height, width, height))
            area, area_inside = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (ordered, clipped))
            # In order: the first that applies is the one counted. The last three can be mended.
            faults = {
                "without a class": np.array([not label for label in objects.names], bool),
                "without coordinates": ~np.isfinite(boxes).all(axis=1),
                "with no area": area <= 0,
                "outside the image": area_inside <= 0,
                "mostly past the edge": area_inside < area / 2,
                "reversed": (ordered != boxes).any(axis=1),
                "past the edge": (np.abs(clipped - ordered) > 0.01).any(axis=1),
            }
        mended = {
            "mostly past the edge": MOSTLY_OUTSIDE,
            "reversed": "reversed boxes mended",
            "past the edge": "boxes clipped to the image",
        }
        kept = []
        for i in range(len(boxes)):
            fault = next((fault for fault, applies in faults.items() if applies[i]), None)
            if fault and policy == "fail":
                raise BadBox(
                    f"{name}: box {i + 1}, {boxes[i].round(2).tolist()}, is {fault} ({height}x{width}). Mend it, or pass --bad-boxes fix."
                )
            is_kept = not fault or (policy == "fix" and fault in mended)
            if fault:
                self.changes.append(mended[fault] if is_kept else f"{LOST}: {fault}")
            kept += [i] * is_kept
        moved, survives = move_boxes(clipped[kept], self.plan)
        self.changes += ["boxes cropped away by --fit crop"] * int((~survives).sum())
        return moved, np.array(kept, int)[survives].tolist(), is_stored

    def instance(self, outline: object, box: Pixels, is_stored: bool) -> Pixels:
        """One object's mask; its box, if it has no outline."""
        if outline is None or (isinstance(outline, list) and not outline):
            x0, y0, x1, y1 = box.tolist()
            return from_outline(
                [[x0, y0, x1, y0, x1, y1, x0, y1]], self.plan.y.size, self.plan.x.size
            )
        height, width = self.image.source_size[:: -1 if is_stored else 1]
        mask = upright(
            from_outline(outline, height, width), self.image.orientation if is_stored else 1
        )
        return render_instance(mask, fitted(self.plan, *mask.shape))
