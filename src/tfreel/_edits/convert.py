"""Converts a record's pictures, and moves its annotations with them."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._images.codec import fits_png
from tfreel._images.convert import Converted, ImageOptions, convert
from tfreel._images.geometry import Motion, area_scale, move_boxes, render
from tfreel._images.keep import is_plain_png, upright_frame
from tfreel._images.probe import probe
from tfreel._images.steps import draw_ops
from tfreel._native import Ops
from tfreel._schema.conventions import AREA
from tfreel._schema.describing import AXES
from tfreel._schema.kinds import Field, Sequence
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.record import Record, size_of
from tfreel._schema.scales import common_scale, simple_scale
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._text import listed

_TYPES = {8: "uint8", 16: "uint16", 32: "float32"}
CROPPED_AWAY = "boxes cropped away by --fit crop"


def _raw_size_keys(schema: Schema, key: str, field: Image) -> tuple[str, ...]:
    """Three channels of bytes need only the height and width that describe the image anyway."""
    keys = {aspect: key for key, aspect in schema.describing.items()}
    is_plain = field.dtype == "uint8" and field.channels in (1, 3, 4)
    if is_plain and key == schema.roles["image"] and keys.keys() >= {"height", "width"}:
        return keys["height"], keys["width"]
    return (f"{key}/shape",)


class Convert:
    def __init__(self, schema: Schema, options: ImageOptions, like: Schema | None = None) -> None:
        """`like` is that of a dataset which the records join."""
        self._before, self._asked, self._like = schema, options, like.fields if like else {}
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
        fields = {key: self._converted(key) for key in (*spatial.images, *spatial.lists)}
        fields |= {
            key: (self._converted if type(self._like.get(key)) is Image else self._numbers)(key)
            for key in spatial.masks + spatial.dense
        }
        fields |= dict.fromkeys(schema.instance_keys, Sequence(Mask(encoding="encoded")))
        helpers = {helper for key in fields for helper in schema[key]._helper_keys()}
        kept = {h for key, field in ({**schema} | fields).items() for h in field._helper_keys()}
        self._gone = helpers - kept - schema.describing.keys()
        self._gone |= {f"{key}/dtype" for key in fields} - schema.fields.keys()
        self.schema = schema.with_fields(
            {k: f for k, f in schema.items() if k not in self._gone} | fields
        )

    def _stored_like(self, key: str, own: Image) -> Image:
        """A dataset that is appended to keeps its types, and so do files that are stored anew."""
        old = getattr(self._like.get(key), "item", self._like.get(key))
        if type(old) is not Image or own.encoding != "encoded":
            return own
        return Image(
            channels=old.channels, dtype=old.dtype, encoding=own.encoding, optional=own.optional
        )

    def _type_of(self, key: str, own: Image) -> str:
        depth = None if key in self._like else self._asked.depth
        if depth == 8 and own.dtype not in ("uint8", "uint16"):
            raise UsageError(
                f"{key!r} is {own.dtype}, which has no fixed range to scale to 8 bits. Leave out "
                "--depth, or scale it yourself with read=."
            )
        return own.dtype if not depth or (depth == 16 and own.dtype != "uint8") else _TYPES[depth]

    def _converted(self, key: str) -> Field:
        field, asked = self._before[key], self._asked
        own = self._stored_like(key, getattr(field, "item", field))  # type: ignore[arg-type]
        is_file, is_listed = own.encoding == "encoded", isinstance(field, Sequence)
        if own.encoding is None and asked.encode == "keep":
            raise UsageError(
                "The source mixes arrays with image files. Choose one form with --encode."
            )
        channels, dtype = asked.channels or own.channels, self._type_of(key, own)
        form = asked.encode
        if form == "keep":
            form = "file" if is_file and fits_png(dtype, channels or 3) else "raw"
        elif form == "jpeg" and (dtype != "uint8" or channels not in (None, 1, 3)) and is_file:
            remedy = "Add --depth 8, or leave" if dtype == "uint16" else "Leave"
            raise UsageError(
                f"JPEG cannot hold {channels} channels of {dtype}. {remedy} out --encode."
            )
        if is_listed and form == "raw":  # the entries of a list have no features for their sizes
            form = "png" if fits_png(dtype, channels or 3) else "npy"
        self._options[key] = replace(
            asked, channels=channels, dtype=dtype, encode=form, may_refuse_alpha=not asked.channels
        )
        new = Image(channels=channels, dtype=dtype, encoding="encoded", optional=own.optional)
        if isinstance(field, Sequence):
            return replace(field, item=new)
        size_keys = _raw_size_keys(self._before, key, new)
        return replace(new, encoding="raw", size_keys=size_keys) if form == "raw" else new

    def _numbers(self, key: str) -> Field:
        """Returns how a mask or a dense field is stored, which is never with any loss."""
        field = self._before[key]
        assert isinstance(field, Image)
        new = replace(field, shape=None, layout="hwc", encoding="encoded", size_keys=())
        new = replace(new, channels=None) if field._is_flat else new
        is_file = isinstance(field, Mask) or field.encoding == "encoded"
        if is_file and fits_png(field.dtype, field._channels):
            return new
        return replace(new, encoding="raw", size_keys=(f"{key}/shape",))

    def _picture(
        self, key: str, picture: Any, changes: list[str], first: Converted | None = None
    ) -> Converted:
        options = self._options[key]
        if first and first.steps:
            size = (
                upright_frame(picture)[0]
                if isinstance(picture, bytes) and options.upright
                else size_of(picture)
            )
            if (scale := simple_scale(size, first.source_size)) not in (None, (1, 1)):
                options = replace(
                    options,
                    follows=(
                        draw_ops(first.steps, *first.source_size),
                        Motion(scale=scale or (1, 1)),
                    ),
                )
        converted = convert(picture, options)
        changes += converted.changes
        return converted

    def _moved_numbers(self, key: str, value: Any, image: Converted) -> Any:
        field, new = self._before[key], self.schema[key]
        assert isinstance(field, Image)
        if isinstance(value, bytes):
            field = replace(field, encoding="encoded")
            info, is_file = probe(value), getattr(new, "encoding", None) == "encoded"
            is_same = (info.format, info.dtype, info.channels) == (
                "png",
                field.dtype,
                field._channels,
            )
            if (
                isinstance(field, Dense)
                and is_file
                and is_same
                and not image.steps
                and is_plain_png(value, info)
            ):
                return value
            value = field._decode([value], {})
        elif isinstance(field, Dense):
            value = field._fitted(np.atleast_3d(value))
        if not image.steps:
            return value
        size, frame = size_of(value), image.source_size
        scale = common_scale([(size, frame)], is_mask=isinstance(field, Mask)) or (1, 1)
        return render(value, draw_ops(image.steps, *frame), field._motion()._replace(scale=scale))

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
        for key in (*self._spatial.pictures[1:], *self._spatial.lists):
            with record.naming(key):
                if (picture := record.held(key)) is None:
                    continue
                if key not in self._options:
                    values[key] = self._moved_numbers(key, picture, image)
                elif isinstance(self._before[key], Sequence):
                    values[key] = [self._picture(key, p, record.changes).stored for p in picture]
                else:
                    values[key] = self._picture(key, picture, record.changes, image).stored
        if self._spatial.boxes:
            ops = draw_ops(image.steps, *image.source_size)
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
