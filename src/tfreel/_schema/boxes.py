"""The boxes around a picture's objects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError
from tfreel._images.geometry import move_boxes
from tfreel._native import Ops
from tfreel._records.example import Features
from tfreel._schema.kinds import Context, Field, Misfit
from tfreel._text import check_choice


@dataclass(frozen=True, repr=False)
class Boxes(Field):
    """Boxes, read as float32 pixels: N x 4, as x0, y0, x1, y1.

    Args:
        keys: Four features with one coordinate each, or one with four numbers a box. The default is
            the field's own key.
        order: The order in which they are stored: "xyxy", "yxyx" or "xywh".
        fractions: Whether they are stored as fractions of the image's size, or else as pixels.
        parallel: The fields that have one entry a box, and lose it when a crop drops the box.
        optional: Lets a record lack the field, which then reads as None.
    """

    keys: tuple[str, ...] = ()
    order: str = "xyxy"
    fractions: bool = True
    parallel: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("order", self.order, ("xyxy", "yxyx", "xywh"))
        check_choice("The number of keys", len(self.keys), (0, 1, 4))

    def _helper_keys(self) -> tuple[str, ...]:
        return self.keys

    def _boxes(self, features: Features, size: tuple[int, int] | None) -> NDArray[np.float32]:
        parts = [features.get(key) for key in self.keys]
        parts = [np.empty(0) if part is None or not len(part) else part for part in parts]
        lengths = [len(part) for part in parts]  # type: ignore[arg-type]
        is_numeric = all(isinstance(part, np.ndarray) for part in parts)
        if not is_numeric or len(set(lengths)) > 1 or sum(lengths) % 4:
            raise ImageError(f"broken boxes: their lists have the lengths {lengths}")
        boxes = np.array(parts, np.float64).T.reshape(-1, 4)
        if self.order == "yxyx":
            boxes = boxes[:, [1, 0, 3, 2]]
        elif self.order == "xywh":
            boxes[:, 2:] += boxes[:, :2]
        if self.fractions and len(boxes):
            if size is None:
                raise ImageError("boxes as fractions, but no image or size to scale them by")
            boxes *= size[::-1] * 2
        return boxes.astype(np.float32)

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        boxes = np.array(value, np.float64)
        if boxes.size and boxes.shape[1:] != (4,):
            raise Misfit("boxes of shape (N, 4)")
        boxes = boxes.reshape(-1, 4) / (record.size[::-1] * 2 if self.fractions else 1)
        if self.order == "xywh":
            boxes[:, 2:] -= boxes[:, :2]
        boxes = (boxes[:, [1, 0, 3, 2]] if self.order == "yxyx" else boxes).astype(np.float32)
        parts = np.ascontiguousarray(boxes.T) if len(self.keys) == 4 else [boxes.reshape(-1)]
        return dict(zip(self.keys, parts, strict=True))

    def _moved(self, value: Any, ops: Ops) -> Any:
        return move_boxes(np.reshape(value, (-1, 4)), ops)[0]

    def _loosened(self, other: Self) -> Self:
        return replace(self, parallel=tuple(dict.fromkeys(self.parallel + other.parallel)))

    def _essence(self) -> Field:
        return replace(self, parallel=())

    def _renamed(self, keys: Mapping[str, str]) -> Self:
        own, parallel = (tuple(keys.get(k, k) for k in part) for part in (self.keys, self.parallel))
        return replace(self, keys=own, parallel=parallel)
