"""The names under which each layout stores an image, and the schema that results."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tfreel._errors import UsageError
from tfreel._images.convert import Converted
from tfreel._packing.config import RecordOptions
from tfreel._schema.keypoints import (
    FLIP_ORDER,
    KEYPOINTS,
    POINT_COUNTS,
    POINT_KEYS,
    POINT_NAMES,
    Keypoints,
    pairs_in_order,
)
from tfreel._schema.kinds import Array, Field, Label, Sequence, Text
from tfreel._schema.layouts import BOX_KEYS, OBJECT_PREFIX, SHA256
from tfreel._schema.schema import Schema
from tfreel._schema.spatial_kinds import Boxes, Image, Mask
from tfreel._sources.source import Source

FOLD = "fold"
BOX_LABEL, BOX_TEXT, INSTANCE_MASK = (
    OBJECT_PREFIX + n for n in ("class/label", "class/text", "mask")
)
INTEGER = Array((), "int64", "values")
OBJECT_EXTRAS: dict[str, Field] = {
    "area": Array((None,), "float32", "values"),
    "view": Sequence(Text()),
}


class ImageShape(NamedTuple):
    """How an image was stored. The size is 0 unless it is raw: only then must a schema tell it."""

    is_raw: bool
    dtype: str
    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, image: Converted) -> "ImageShape":
        height, width, channels = image.shape
        if image.format == "raw":
            return cls(True, image.dtype, height, width, channels)
        return cls(False, image.dtype, 0, 0, channels)


@dataclass(frozen=True)
class Layout:
    """The key of each feature, and what a record holds."""

    name: str = "plain"
    images: tuple[str, ...] = ("image",)
    label: str = "label"
    class_name: str = "class_name"
    filename: str = "filename"
    height: str = "height"
    width: str = "width"
    channels: str = "channels"
    mask: str = "mask"
    format: str | None = None
    mask_format: str | None = None
    constants: dict[str, str] = field(default_factory=dict)
    base: int = 0  # the first class number
    has_boxes: bool = False
    has_masks: bool = False
    has_instances: bool = False
    label_kind: str | None = None
    points: Keypoints | None = None

    @property
    def own_keys(self) -> set[str]:
        labels = (self.label, self.class_name) if self.label_kind else ()
        return {*self.images, *labels, self.filename, self.height, self.width, self.channels}


_RESEARCH = Layout(
    images=("image/encoded",),
    label="image/class/label",
    class_name="image/class/text",
    filename="image/filename",
    height="image/height",
    width="image/width",
    channels="image/channels",
    mask="image/segmentation/class/encoded",
    format="image/format",
    mask_format="image/segmentation/class/format",
)
SOURCE_ID = "image/source_id"


def default_layout(source: Source) -> str:
    return "detection" if source.has_boxes else "deeplab" if source.has_masks else "plain"


def _points_of(source: Source) -> Keypoints:
    names = tuple(source.point_names)
    pairs = None if source.flip_order is None else pairs_in_order(source.flip_order)
    return Keypoints(pairs, names, len(names), POINT_KEYS)


def choose_layout(source: Source, options: RecordOptions) -> Layout:
    name = options.layout or default_layout(source)
    is_semantic = name == "deeplab"
    if is_semantic and not (source.has_masks or source.has_outlines):
        raise UsageError("--layout deeplab needs masks. Say where they are with --masks DIR.")
    if name == "detection" and not source.has_boxes:
        raise UsageError(
            "--layout detection needs boxes: VOC, COCO, YOLO, or a CSV with one row a box."
        )
    has_boxes = source.has_boxes and not is_semantic
    layout = replace(
        Layout() if name == "plain" else _RESEARCH,
        name=name,
        base=int(has_boxes or name == "inception" or (is_semantic and not source.has_masks)),
        has_boxes=has_boxes,
        has_masks=source.has_masks or is_semantic,
        has_instances=has_boxes and source.has_outlines,
        label_kind=source.label_kind,
        points=_points_of(source) if has_boxes and source.point_names else None,
    )
    if name == "inception":
        layout = replace(
            layout, constants={"image/colorspace": "GRAY" if options.channels == 1 else "RGB"}
        )
    if options.image_key and (
        source.image_keys or options.image_key in layout.own_keys - set(layout.images)
    ):
        raise UsageError(
            f"--image-key {options.image_key} is taken. Name several images with --columns."
        )
    return replace(layout, images=source.image_keys or (options.image_key or layout.images[0],))


def field_key(layout: Layout, options: RecordOptions, key: str) -> str:
    """A column whose name the layout needs is kept under another."""
    is_taken = key in layout.own_keys or (key == FOLD and options.folds)
    return f"source_{key}" if is_taken else key


def needs_description(channels: int, dtype: str) -> bool:
    """Whether raw pixels would be ambiguous from the size features alone."""
    return dtype != "uint8" or channels not in (1, 3, 4)


def _image_field(layout: Layout, key: str, forms: set[ImageShape]) -> Image:
    is_raw, dtype, height, width, channels = min(forms)
    if not is_raw:
        return Image(channels=channels, dtype=dtype, encoding="encoded")
    keys = (
        (f"{key}/shape",) if needs_description(channels, dtype) else (layout.height, layout.width)
    )
    shape = (height, width, channels) if len(forms) == 1 else None
    return Image(shape, channels, dtype=dtype, encoding="raw", size_keys=keys)


def _point_parts(points: Keypoints) -> dict[str, Field]:
    kinds = zip(POINT_KEYS, ("float32", "float32", "int64"), strict=True)
    parts: dict[str, Field] = {key: Array((None,), dtype, "values") for key, dtype in kinds}
    parts[POINT_NAMES] = Sequence(Text())
    if points.pairs is not None:
        parts[FLIP_ORDER] = Array((points.count,), "int64", "values")
    return parts


def schema_of(
    layout: Layout,
    options: RecordOptions,
    source: Source,
    forms: set[ImageShape],
    has_classes: bool,
) -> Schema:
    fields: dict[str, Field] = {key: _image_field(layout, key, forms) for key in layout.images}
    roles = {"image": layout.images[0]}
    if kind := layout.label_kind:
        roles["label"] = layout.label
        dtype = {"text": "str", "byte": "uint8"}.get(options.label_as or "", "int64")
        label: Field = Label(None, dtype, kind == "tags", layout.class_name)
        if kind == "target":
            label = Array((), "float32", "values")
        elif not has_classes and kind == "class":
            label = INTEGER
        fields[layout.label] = label
        if kind != "target":
            fields[layout.class_name] = Sequence(Text()) if kind == "tags" else Text()
    if layout.has_masks:
        fields[layout.mask], roles["mask"] = Mask(encoding="encoded"), layout.mask
    texts = [
        layout.filename,
        layout.format,
        layout.has_masks and layout.mask_format,
        *layout.constants,
    ]
    fields |= {key: Text() for key in texts if key}
    fields |= dict.fromkeys([layout.height, layout.width, layout.channels], INTEGER)
    if layout.has_boxes:
        parallel: dict[str, Field] = {
            BOX_LABEL: Label(multiple=True, names_key=BOX_TEXT),
            BOX_TEXT: Sequence(Text()),
        }
        for name in source.object_extras:
            parallel[OBJECT_PREFIX + name] = OBJECT_EXTRAS.get(
                name, Array((None,), "int64", "values")
            )
        if layout.has_instances:
            parallel[INSTANCE_MASK] = Sequence(Mask(encoding="encoded"))
        if layout.points:
            parallel |= {POINT_COUNTS: Array((None,), "int64", "values"), KEYPOINTS: layout.points}
            fields |= _point_parts(layout.points)
        fields |= {"boxes": Boxes(BOX_KEYS, parallel=tuple(parallel))} | parallel
        fields |= dict.fromkeys(BOX_KEYS, Array((None,), "float32", "values"))
        fields |= {SOURCE_ID: Text(), SHA256: Text()}
        roles |= {"boxes": "boxes", "box_labels": BOX_LABEL}
    for key, declared in source.fields.items():
        is_partial = source.field_counts[key] < len(source)
        fields[field_key(layout, options, key)] = replace(
            declared, optional=declared.optional or is_partial
        )
    if source.caption_key:
        roles["caption"] = field_key(layout, options, source.caption_key)
    return Schema(fields | ({FOLD: INTEGER} if options.folds else {}), roles)
