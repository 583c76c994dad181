"""Encodes items that are whole records: under the names of another layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tfreel._dataset.dataset import Dataset
from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._packing.classes import reserves_zero
from tfreel._packing.encoder import Encoded, ItemEncoder
from tfreel._packing.layouts import OBJECT_EXTRAS
from tfreel._packing.rewriter import (
    check_has_pictures,
    options_for,
    read_record,
    stored_picture,
)
from tfreel._schema.keypoints import FLIP_ORDER, POINT_COUNTS, Keypoints
from tfreel._schema.kinds import Array, Label, Text
from tfreel._schema.layouts import OBJECT_PREFIX, SIZE_FEATURES
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._sources.files.class_files import distinct
from tfreel._sources.items import Item, Objects
from tfreel._sources.records import RecordSource

_REMADE = (
    "image/format",
    "image/colorspace",
    "image/key/sha256",
    FLIP_ORDER,
    "image/segmentation/class/format",
)


def point_names(points: Keypoints) -> list[str]:
    return distinct(points.names or map(str, range(points.count)))


def kept_keys(schema: Schema) -> list[str]:
    """The fields that a new layout neither remakes nor has a place for."""
    spatial, label = Spatial.of(schema, list(schema)), schema.get("label")
    roles = (key for role, key in schema.roles.items() if role != "caption")
    used = {*roles, *spatial.images, *schema.object_keys, *SIZE_FEATURES, *_REMADE}
    used |= {schema.name_key, getattr(label, "names_key", None), "image/source_id"}  # type: ignore[arg-type]
    used |= set(getattr(schema["image"], "size_keys", ()))
    return [key for key in schema if key not in used]


def _extra_keys(schema: Schema) -> dict[str, str]:
    """Per-object fields by their short names, if the layout can store their type."""
    parallel = getattr(schema.get("boxes"), "parallel", ())
    names = {key.removeprefix(OBJECT_PREFIX).removeprefix("objects/"): key for key in parallel}
    return {
        name: key
        for name, key in names.items()
        if name in OBJECT_EXTRAS
        or (
            isinstance(field := schema[key], Array)
            and field.dtype == "int64"
            and key != POINT_COUNTS
        )
    }


def take_background(source: RecordSource) -> bool:
    """Takes an unused class 0 out of the source's classes, and tells whether there was one."""
    order = source.class_order or []
    is_reserved = reserves_zero(source.datasets[0]) and order[0] not in source.class_names
    if is_reserved:
        source.class_order = order[1:]
    return is_reserved


def prepare_new_layout(source: RecordSource) -> None:
    """Describes the records as if they were items of any other source."""
    schema = source.datasets[0].schema
    check_has_pictures(schema)
    spatial, label = Spatial.of(schema, list(schema)), schema.get("label")
    source.has_boxes, source.has_masks = spatial.boxes is not None, bool(spatial.masks)
    source.has_outlines = bool(spatial.instances)
    if isinstance(points := schema.get(spatial.points or ""), Keypoints):
        source.point_names = dict.fromkeys(point_names(points))
        source.flip_order = None if points.pairs is None else list(spatial.flip_order or ())
    source.image_keys = spatial.images if len(spatial.images) > 1 else ()
    source.object_extras = dict.fromkeys(_extra_keys(schema))
    if not isinstance(label, Label):
        source.label_kind = "target" if isinstance(label, Array) and label.shape == () else None
    source.caption_key = schema.roles.get("caption")
    take_background(source)
    for key in kept_keys(schema):
        source.declare(key, schema[key])
        source.field_counts[key] = len(source)
    carried = {*_extra_keys(schema).values(), *spatial.instances, schema.roles.get("box_labels")}
    carried |= {spatial.points, POINT_COUNTS} if spatial.points else set()
    names_key = getattr(schema.get("box_labels"), "names_key", None)
    if lost := [key for key in spatial.parallel if key not in carried and key != names_key]:
        raise UsageError(
            f"The new layout has no place for {', '.join(lost)}. Leave out --layout and --fit."
        )


@dataclass(frozen=True)
class NewLayout:
    inner: ItemEncoder
    datasets: tuple[Dataset, ...]
    new_labels: Mapping[str, str | None]

    @property
    def image_key(self) -> str:
        return self.inner.image_key

    def picture(self, item: Item) -> bytes | Pixels:
        return self._expanded(item).image

    def _expanded(self, item: Item) -> Item:
        schema, payload, place = read_record(self.datasets, item)
        features, spatial = schema.parse(payload, place), Spatial.of(schema, list(schema))
        classes = self.datasets[item.image.part].classes or []
        first, *others = (stored_picture(schema, key, features, place) for key in spatial.images)
        kept = {k for key in kept_keys(schema) for k in (key, f"{key}/shape", f"{key}/dtype")}
        fields = {
            k: v
            for k, v in features.items()
            if k in kept or (k not in schema and k not in schema.helper_keys)
        }
        item = item._replace(image=first, others=tuple(others), fields=fields)
        if self.inner.layout.label_kind == "target":
            item = item._replace(label=schema.read(schema.roles["label"], features, place))
        if spatial.masks:
            item = item._replace(mask=schema.read(spatial.masks[0], features, place))
        if not spatial.boxes:
            return item
        boxes = schema.read(spatial.boxes, features, place).tolist()
        names = ["object"] * len(boxes)
        if key := schema.roles.get("box_labels"):
            names = [classes[number] for number in schema.read(key, features, place).tolist()]
        extras = {
            name: list(schema.read(k, features, place)) for name, k in _extra_keys(schema).items()
        }
        outlines = (
            list(schema.read(spatial.instances[0], features, place)) if spatial.instances else None
        )
        stated = (
            schema.read("image/source_id", features, place)
            if isinstance(schema.get("image/source_id"), Text)
            else ""
        )
        points = None
        if isinstance(field := schema.get(spatial.points or ""), Keypoints):
            found = schema.read(spatial.points or "", features, place).tolist()
            points = [dict(zip(point_names(field), own, strict=True)) for own in found] or None
        objects = Objects(boxes, names, extras=extras, outlines=outlines, points=points)
        if key:
            objects = Item("", None, objects=objects).relabelled(self.new_labels).objects or objects
        return item._replace(
            objects=objects, source_id=int(stated) if stated and stated.isdecimal() else None
        )

    def encode(self, item: Item, serial: int) -> Encoded:
        field = self.datasets[item.image.part].schema["image"]
        inner = replace(self.inner, for_images=options_for(self.inner.options, field))
        return inner.encode(self._expanded(item), serial)
