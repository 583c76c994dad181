"""Moves a sample's objects with its image, by the rules of native/pipeline/object_reader.cc."""

from typing import Any

import numpy as np

from tfreel import _native
from tfreel._images.geometry import move_boxes, move_points, render_instance, shape_after
from tfreel._native import Ops
from tfreel._schema.spatial import Spatial

Sample = dict[str, Any]


def boxes_of(sample: Sample, spatial: Spatial) -> list[list[float]]:
    return np.reshape(sample[spatial.boxes], (-1, 4)).tolist() if spatial.boxes in sample else []


def _has(sample: Sample, key: str | None) -> bool:
    return sample.get(key or "") is not None and len(sample[key or ""]) > 0


def _fit_boxes_to_masks(sample: Sample, ops: Ops, spatial: Spatial, key: str) -> None:
    masks = (
        np.ascontiguousarray(mask != 0).view(np.uint8) for mask in sample[spatial.instances[0]]
    )
    boxes = [_native.box_of_mask(ops, mask) for mask in masks]
    kept = [number for number, box in enumerate(boxes) if box]
    sample[key] = np.array([boxes[number] for number in kept], np.float32).reshape(-1, 4)
    spatial.keep_boxes(sample, np.array(kept, np.int64), len(boxes))


def move_objects(sample: Sample, ops: Ops, spatial: Spatial) -> None:
    """`ops` were drawn with the sample's boxes in view, if any step looks at those."""
    for key in spatial.more_boxes:
        if key in sample:
            sample[key] = move_boxes(np.reshape(sample[key], (-1, 4)), ops.for_boxes_alone())[0]
    if (key := spatial.boxes or "") in sample:
        count = len(sample[key])
        sample[key], kept = move_boxes(np.reshape(sample[key], (-1, 4)), ops)
        spatial.keep_boxes(sample, np.flatnonzero(kept), count)
    if spatial.points and _has(sample, spatial.points):
        sample[spatial.points] = move_points(sample[spatial.points], ops, spatial.flip_order)
    for masks in (masks for masks in spatial.instances if sample.get(masks) is not None):
        moved = [render_instance(np.asarray(mask), ops) for mask in sample[masks]]
        sample[masks] = np.stack(moved) if moved else np.zeros((0, *shape_after(ops, 3)[:2]), "u1")
    if (
        key in sample
        and spatial.instances
        and _has(sample, spatial.instances[0])
        and _native.turns(ops)
    ):
        _fit_boxes_to_masks(sample, ops, spatial, key)
