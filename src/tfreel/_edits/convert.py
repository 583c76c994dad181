"""Converts a record's pictures, and moves its annotations with them."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._images.convert import Converted, ImageOptions, convert
from tfreel._images.geometry import area_scale, move_boxes
from tfreel._images.steps import draw_ops
from tfreel._native import Ops
from tfreel._schema.conventions import AREA
from tfreel._schema.describing import AXES
from tfreel._schema.kinds import Field, Sequence
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.record import Record, size_of
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._text import listed

CROPPED_AWAY = "boxes cropped away by --fit crop"


def _raw_size_keys(schema: Schema, key: str, field: Image) -> tuple[str, ...]:
    """Three channels of bytes need only the height and width that describe the image anyway."""
    keys = {aspect: key for key, aspect in schema.describing.items()}
    is_plain = field.dtype == "uint8" and field.channels in (1, 3, 4)
    if is_plain and key == schema.roles["image"] and keys.keys() >= {"height", "width"}:
        return keys["height"], keys["width"]
    return (f"{key}/shape",)


class Convert:
    def __init__(self, schema: Schema, options: ImageOptions) -> None:
        self._before, self._asked = schema, options
        self._image = schema.roles["image"]
        self._options: dict[str, ImageOptions] = {}  # for each field of images
        # After a merge, `height` may describe the image in some records and be the user's in
        # others.
        self._has_bare_sizes = all(getattr(schema.get(a), "shape", None) == () for a in AXES[:2])
        spatial = self._spatial = Spatial.of(schema, list(schema))
        # Stretching leaves every coordinate that is a fraction as it is.
        stuck = [
            key for key in spatial.immovable if "keypoint" in key and key not in schema.point_parts
        ]
        if stuck and options.size and options.fit != "stretch":
            raise UsageError(f"Resizing cannot move {listed(stuck)} with the image.")
        fields = {key: self._converted(key) for key in (*spatial.images, *spatial.frames)}
        fields |= {key: self._mask(key) for key in spatial.masks}
        fields |= dict.fromkeys(schema.instance_keys, Sequence(Mask(encoding="encoded")))
        helpers = {helper for key in fields for helper in schema[key]._helper_keys()}
        kept = {h for key, field in ({**schema} | fields).items() for h in field._helper_keys()}
        self._gone = helpers - kept - schema.describing.keys()
        self._gone |= {f"{key}/dtype" for key in fields} - schema.fields.keys()
        self.schema = schema.with_fields(
            {k: f for k, f in schema.items() if k not in self._gone} | fields
        )

    def _converted(self, key: str) -> Field:
        field, asked = self._before[key], self._asked
        own = getattr(field, "item", field)
        assert isinstance(own, Image)
        is_file = own.encoding == "encoded"
        if own.encoding is None and asked.encode == "keep":
            raise UsageError(
                "The source mixes arrays with image files. Choose one form with --encode."
            )
        depth = 16 if own.dtype == "uint16" else asked.depth
        is_raw = asked.encode == "raw" or (asked.encode == "keep" and not is_file)
        new = Image(
            channels=asked.channels or own.channels,
            dtype=f"uint{depth}" if is_file else own.dtype,
            encoding="encoded",
            optional=own.optional,
        )
        # The entries of a list have no features to state their sizes.
        form = asked.encode if not is_raw else "png" if isinstance(field, Sequence) else "raw"
        self._options[key] = replace(asked, channels=new.channels, depth=depth, encode=form)
        if isinstance(field, Sequence):
            return replace(field, item=new)
        return (
            replace(new, encoding="raw", size_keys=_raw_size_keys(self._before, key, new))
            if is_raw
            else new
        )

    def _mask(self, key: str) -> Field:
        field = self._before[key]
        assert isinstance(field, Mask)
        new = Mask(encoding="encoded", names=field.names, optional=field.optional)
        if field.encoding == "encoded" or field.dtype in ("uint8", "uint16"):
            return new
        return replace(new, dtype=field.dtype, encoding="raw", size_keys=(f"{key}/shape",))

    def _picture(self, key: str, picture: Any, changes: list[str]) -> Converted:
        converted, field = convert(picture, self._options[key]), self.schema[key]
        if converted.dtype != (dtype := getattr(field, "item", field).dtype):  # type: ignore[union-attr]
            raise ImageError(f"another type: it is {converted.dtype}, and the others {dtype}")
        changes += converted.changes
        return converted

    def _with_objects_moved(
        self, record: Record, image: Converted, ops: Ops, values: dict[str, Any]
    ) -> Record:
        """Adds to `values`, and returns the record without the objects that are cropped away."""
        schema, spatial = self._before, self._spatial

        def moves(key: str) -> bool:
            is_fraction = getattr(schema[key], "fractions", True) and key not in record.given
            return len(image.steps) > 1 or not is_fraction

        if spatial.boxes in record.given and not image.steps:
            values[spatial.boxes or ""] = np.asarray(record.given[spatial.boxes or ""], np.float32)
        elif spatial.boxes and moves(spatial.boxes):
            boxes = np.reshape(record.held(spatial.boxes), (-1, 4))
            values[spatial.boxes], survives = move_boxes(boxes, ops)
            record = record.with_objects(np.flatnonzero(survives).tolist(), len(boxes))
            record.changes += [CROPPED_AWAY] * int((~survives).sum())
        for key in filter(moves, (*spatial.more_boxes, *filter(None, [spatial.points]))):
            values[key] = schema[key]._moved(before := record.held(key), ops)
            if key == spatial.points:
                lost = np.count_nonzero(before[..., 2]) - np.count_nonzero(values[key][..., 2])
                record.changes += ["keypoints outside the image made invisible"] * int(lost)
        kept_size = None if image.steps else image.source_size
        for key in schema.instance_keys:
            values[key] = [
                patch if patch.size == kept_size else patch.moved(ops) for patch in record.held(key)
            ]
        if image.steps:
            values |= scaled_areas(record, area_scale(ops))
        return record

    def apply(self, record: Record) -> Record:
        values: dict[str, Any] = {}
        if (picture := record.held(self._image)) is None:
            raise ImageError("no image")
        image = self._picture(self._image, picture, record.changes)
        values[self._image] = image.stored
        for key in self._options.keys() - {self._image}:
            if isinstance(picture := record.held(key), list):
                values[key] = [self._picture(key, p, record.changes).stored for p in picture]
            elif picture is not None:
                values[key] = self._picture(key, picture, record.changes).stored
        if self._spatial.masks or self._spatial.boxes:
            ops = draw_ops(image.steps, *image.source_size)
            for key in self._spatial.masks:
                if (mask := record.held(key)) is not None:
                    values[key] = self._before[key]._moved(mask, ops)
            record = self._with_objects_moved(record, image, ops, values)
        if self._has_bare_sizes and all(
            np.array_equal(record.stored.get(axis), [side])  # type: ignore[arg-type]
            for axis, side in zip(AXES, image.source_size, strict=False)
        ):
            values |= dict(zip(AXES[:2], image.shape, strict=False))
        stored = {key: value for key, value in record.stored.items() if key not in self._gone}
        return record.remade(self.schema, record.given | values, stored, size_of(image.stored))


def scaled_areas(record: Record, factors: Any) -> dict[str, Any]:
    """Returns the new value of the objects' areas, if the record has those.

    COCO's bands use them.
    """
    if getattr(record.schema.get(AREA), "dtype", None) != "float32":
        return {}
    areas = record.held(AREA)
    return {AREA: np.asarray(areas, np.float32) * np.float32(factors)} if len(areas) else {}
