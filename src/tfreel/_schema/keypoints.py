"""Points on each object, under the keys of the TensorFlow Object Detection API."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError, UsageError
from tfreel._images.geometry import move_points
from tfreel._native import Ops
from tfreel._records.example import Features, kind_of
from tfreel._schema.kinds import Context, Field, Misfit, as_bytes
from tfreel._text import distinct

KEYPOINTS = "keypoints"
POINT_PREFIX = "image/object/keypoint/"
POINT_KEYS = tuple(POINT_PREFIX + name for name in ("x", "y", "visibility"))
POINT_NAMES, POINT_COUNTS = POINT_PREFIX + "text", POINT_PREFIX + "num"
FLIP_ORDER = "image/keypoint/flip_order"  # ours, for pairs that the names do not tell
_SIDES = (
    ("(?<![a-z])left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("左", "右"),
    ("(?<![A-Za-z])l(?![a-z])", "r"), ("(?<![A-Za-z])L(?![a-z])", "R"),
)  # fmt: skip

Pairs = tuple[tuple[int, int], ...]


def pairs_in_names(names: Sequence[str]) -> Pairs | None:
    """None if no name tells a side, or one lacks its other side."""
    numbers, pairs = {name: number for number, name in enumerate(names)}, []
    for name, number in numbers.items():
        mirrored = (re.sub(left, right, name) for left, right in _SIDES)
        if other := next((other for other in mirrored if other != name), None):
            if other not in numbers:
                return None
            pairs.append((number, numbers[other]))
    return tuple(pairs) or None


def pairs_in_order(order: Sequence[int]) -> Pairs:
    return tuple((number, other) for number, other in enumerate(order) if number < other)


@dataclass(frozen=True, repr=False)
class Keypoints(Field):
    """Points on each object, read as float32: N x K x 3, as x and y in pixels, and a visibility.

    A visibility of 0 means that the point is not there; its x and y are then 0.

    Args:
        pairs: The points, by number or by name, that change places in a mirror. By default they
            are found from names such as `left_eye`. Pass `()` if no point has another side.
        names: The name of each point.
        count: How many points an object has.
        keys: The features of x and y, as fractions of the image, and perhaps of the visibility.
    """

    pairs: tuple[tuple[Any, Any], ...] | None = None
    names: tuple[str, ...] | None = None
    count: int = 0
    keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs:
            if np.shape(self.pairs)[1:] != (2,):
                raise UsageError(f"pairs is a list such as [(1, 2), (3, 4)], not {self.pairs!r}.")
            object.__setattr__(self, "pairs", tuple(map(tuple, self.pairs)))
        if self.keys:
            _ = self._flip_order  # wrong pairs are refused at once

    def _helper_keys(self) -> tuple[str, ...]:
        return self.keys

    @cached_property
    def _flip_order(self) -> tuple[int, ...] | None:
        """For each point, the one that it stands for in a mirror. None if that is not known."""
        pairs = pairs_in_names(self.names or ()) if self.pairs is None else self.pairs
        if pairs is None and self.count > 1:
            return None
        order = list(range(self.count))
        numbers: dict[Any, int] = dict(zip(self.names or (), order, strict=False))
        numbers |= dict(enumerate(order))
        named = [numbers.get(point) for pair in pairs or () for point in pair]
        if None in named or len(set(named)) < len(named):
            raise UsageError(f"pairs names each of the {self.count} points at most once: {pairs}.")
        for first, second in pairs or ():
            order[numbers[first]], order[numbers[second]] = numbers[second], numbers[first]
        return tuple(order)

    def _points(self, features: Features, size: tuple[int, int] | None) -> NDArray[np.float32]:
        stored = (features.get(key) for key in self.keys)
        parts = [np.empty(0) if part is None or not len(part) else part for part in stored]
        lengths = [len(part) for part in parts]
        is_numeric = all(isinstance(part, np.ndarray) for part in parts)
        if not is_numeric or len(set(lengths)) > 1 or lengths[0] % self.count:
            raise ImageError(
                f"broken keypoints: {lengths} numbers, for {self.count} on each object"
            )
        if lengths[0] and size is None:
            raise ImageError("keypoints, but no image or size to scale them by")
        points = np.full((lengths[0], 3), 2, np.float32)
        points[:, : len(parts)] = np.array(parts).T
        points[:, :2] *= np.array((size or (1, 1))[::-1], np.float32)
        points[~(np.isfinite(points).all(axis=1) & (points[:, 2] > 0))] = 0
        return points.reshape(-1, self.count, 3)

    @property
    def _point_names(self) -> list[str]:
        return distinct(self.names or map(str, range(self.count)))

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        points, (height, width) = np.array(value, np.float32), record.size
        if points.size and points.shape[1:] != (self.count, 3):
            raise Misfit(f"keypoints of shape (N, {self.count}, 3)")
        points = points.reshape(-1, self.count, 3)
        x, y, visibility = np.ascontiguousarray(points.reshape(-1, 3).T)
        stored = x / np.float32(width), y / np.float32(height), visibility.astype(np.int64)
        beside = {
            POINT_COUNTS: np.count_nonzero(points[..., 2], axis=1).astype(np.int64),
            POINT_NAMES: list(map(as_bytes, self.names or ())) * len(points),
            FLIP_ORDER: np.array(self._flip_order or (), np.int64),
        }
        known = {name: feature for name, feature in beside.items() if name in record.schema}
        return dict(zip(self.keys, stored, strict=False)) | known

    def _moved(self, value: Any, ops: Ops) -> Any:
        return move_points(value, ops, self._flip_order)


def find_keypoints(records: list[Features], box_key: str, numbers_a_box: int) -> Keypoints | None:
    """If every object of these records has the same number of points."""

    def length(record: Features, key: str) -> int:
        return 0 if record.get(key) is None else len(record[key])

    found = [
        r for r in records if kind_of(r.get(POINT_KEYS[0])) == "float32" and length(r, box_key)
    ]
    counts = {length(r, POINT_KEYS[0]) * numbers_a_box / length(r, box_key) for r in found}
    found = [r for r in found if length(r, POINT_KEYS[0]) == length(r, POINT_KEYS[1])]
    if not found or len(counts) != 1 or (count := counts.pop()) % 1 or not count:
        return None
    first, count = found[0], int(count)
    texts = first[POINT_NAMES][:count] if kind_of(first.get(POINT_NAMES)) == "bytes" else []
    order = first[FLIP_ORDER].tolist() if kind_of(first.get(FLIP_ORDER)) == "int64" else []
    return Keypoints(
        pairs_in_order(order) if sorted(order) == list(range(count)) else None,
        tuple(text.decode(errors="replace") for text in texts) if len(texts) == count else None,
        count,
        POINT_KEYS if length(first, POINT_KEYS[2]) else POINT_KEYS[:2],
    )
