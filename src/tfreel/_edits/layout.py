"""Stores a record under the keys of a layout. What a layout does not know keeps its own key."""

import itertools
import math
import posixpath
from dataclasses import replace
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._schema.boxes import Boxes
from tfreel._schema.conventions import (
    BOX_KEYS,
    BOX_LABEL,
    BOX_TEXT,
    INSTANCE_MASK,
    OBJECT_PREFIX,
    SOURCE_ID,
)
from tfreel._schema.describing import AXES
from tfreel._schema.keypoints import (
    FLIP_ORDER,
    KEYPOINTS,
    POINT_COUNTS,
    POINT_KEYS,
    POINT_NAMES,
    Keypoints,
)
from tfreel._schema.kinds import Field, Sequence, Text
from tfreel._schema.numbers import INTEGER, Array, Label
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.record import Record
from tfreel._schema.schema import OWN_IMAGE, Schema

FOLD = "fold"
_OWN_FEATURES = ("", "/shape", "/dtype")  # of a field, after its key
_ROLES = ("image", "label", "mask", "boxes", "box_labels", "caption")  # as a summary lists them
_LIST = {dtype: Array((None,), dtype, "values") for dtype in ("float32", "int64")}


class Layout(NamedTuple):
    name: str = "plain"
    image: str = "image"
    label: str = "label"
    class_name: str = "class_name"
    filename: str = "filename"
    mask: str = "mask"
    prefix: str = ""  # of the features that describe the image

    def describing(self, *, has_boxes: bool, has_mask: bool) -> dict[str, str]:
        found = {self.prefix + axis: axis for axis in ("height", "width", "channels")}
        if self.name == "inception":
            found |= {"image/format": "FORMAT", "image/colorspace": "colorspace"}
        elif self.name != "plain":
            found["image/format"] = "format"
        if has_mask and self.name != "plain":
            found["image/segmentation/class/format"] = "mask format"
        return found | ({"image/key/sha256": "sha256"} if has_boxes else {})


_RESEARCH = Layout(
    "",
    "image/encoded",
    "image/class/label",
    "image/class/text",
    "image/filename",
    "image/segmentation/class/encoded",
    "image/",
)


def layout_for(schema: Schema, name: str | None) -> Layout:
    """Returns the named layout, if it can hold such records, or else the one that fits them."""
    roles = schema.roles
    name = name or ("detection" if "boxes" in roles else "deeplab" if "mask" in roles else "plain")
    if name == "deeplab" and "mask" not in roles and not roles.keys() >= {"masks", "box_labels"}:
        raise UsageError("--layout deeplab needs masks. Say where they are with --masks DIR.")
    if name == "detection" and "boxes" not in roles:
        raise UsageError(
            "--layout detection needs boxes: VOC, COCO, YOLO, or a CSV with one row a box."
        )
    return Layout() if name == "plain" else _RESEARCH._replace(name=name)


def counts_from_one(layout: Layout, schema: Schema) -> bool:
    """Whether class 0 is kept for the background. Masks bring their own numbers."""
    if layout.name == "deeplab":
        return "mask" not in schema.roles
    return layout.name == "inception" or "boxes" in schema.roles


def _point_parts(points: Keypoints) -> dict[str, Field]:
    x, y, visibility = POINT_KEYS
    parts: dict[str, Field] = {x: _LIST["float32"], y: _LIST["float32"], visibility: _LIST["int64"]}
    parts |= {POINT_COUNTS: _LIST["int64"], POINT_NAMES: Sequence(Text())}
    flips = {} if points.pairs is None else {FLIP_ORDER: Array((points.count,), "int64", "values")}
    return parts | flips


class Relayout:
    """The pictures of its records are still to be converted."""

    def __init__(
        self,
        schema: Schema,
        layout: Layout,
        *,
        image_key: str | None = None,
        label_as: str | None = None,
        has_labels: bool = True,
        has_folds: bool = False,
        like: Schema | None = None,
    ) -> None:
        """`like` is that of a dataset which the records join, even if they have no labels."""
        self._before, self._layout = schema, layout
        self._fields: dict[str, Field] = {layout.filename: Text()}
        self._roles: dict[str, str] = {}
        self._remade: dict[str, str] = {}  # new keys by old ones, where the stored form is new
        self._absent: dict[str, Any] = {}
        self._has_numbers_for_ids = False
        self._gone = {*schema.describing, schema.name_key}
        self.keys: dict[str, str] = {}  # the new key of each feature that stays as it is stored
        if "mask" in schema.roles:
            self._take("mask", layout.mask)
        self._take_label(label_as, has_labels, like)
        if "boxes" in schema.roles:
            self._take_objects()
        describing = layout.describing(
            has_boxes="boxes" in self._roles, has_mask="mask" in self._roles
        )
        for key, aspect in describing.items():
            self._fields[key] = INTEGER if key.endswith(aspect) and aspect in AXES else Text()
        if has_folds:
            self._fields[FOLD] = INTEGER
        self._take_image(image_key)
        self.renamed = self._take_the_rest()
        roles = {role: self._roles[role] for role in _ROLES if role in self._roles}
        self.schema = Schema(self._fields, roles, describing=describing)

    def _drop(self, key: str) -> None:
        field = self._before[key]
        self._gone |= {key, f"{key}/shape", f"{key}/dtype", getattr(field, "names_key", None)}
        self._gone |= set(field._helper_keys())

    def _remake(self, own: str, key: str, field: Field | None = None) -> None:
        self._drop(own)
        self._remade[own], self._fields[key] = key, field or self._before[own]

    def _take(self, role: str, key: str, field: Field | None = None) -> None:
        self._remake(self._before.roles[role], key, field)
        self._roles[role] = key

    def _free(self, key: str) -> str:
        """A field whose name the layout needs is kept under another."""
        own = key
        while own in self._fields or own in self._roles or (own != key and own in self._before):
            own = f"source_{own}"
        return own

    def _take_image(self, given: str | None) -> None:
        own = self._before.roles["image"]
        is_one_of_several = own != OWN_IMAGE and len(self._before.keys_of(Image)) > 1
        if given and (is_one_of_several or given in self._fields):
            raise UsageError(f"--image-key {given} is taken. Name several images with --columns.")
        self._take("image", self._free(own) if is_one_of_several else given or self._layout.image)

    def _take_label(self, label_as: str | None, is_kept: bool, like: Schema | None) -> None:
        layout, key = self._layout, self._before.roles.get("label")
        field = self._before.get(key or "")
        if key and not is_kept:
            self._drop(key)
            key = field = None
        is_one_class = isinstance(field, Label) and not field.multiple
        if label_as not in (None, "index") and (not is_one_class or "boxes" in self._before.roles):
            raise UsageError(f"--label-as {label_as} needs one class label an image.")
        if not key and like and "label" in like.roles:
            field = like[like.roles["label"]]
            self._absent[layout.label] = math.nan if isinstance(field, Array) else None
            self._fields[layout.label], self._roles["label"] = field, layout.label
        elif isinstance(field, Label):
            dtype = {"text": "str", "byte": "uint8"}.get(label_as or "", "int64")
            self._take(
                "label", layout.label, Label(field.names, dtype, field.multiple, layout.class_name)
            )
        elif key and isinstance(field, Array):
            self._take(
                "label", layout.label, field._renamed({f"{key}/shape": f"{layout.label}/shape"})
            )
        if isinstance(field, Label):
            self._fields[layout.class_name] = Sequence(Text()) if field.multiple else Text()

    def _take_objects(self) -> None:
        schema, fields = self._before, self._fields
        boxes = schema[schema.roles["boxes"]]
        assert isinstance(boxes, Boxes)
        if points := next(
            (key for key in schema.keys_of(Keypoints) if key in boxes.parallel), None
        ):
            self._gone |= {POINT_COUNTS, POINT_NAMES, FLIP_ORDER}
        self._gone.add(SOURCE_ID)
        if self._layout.name == "deeplab":
            for key in (schema.roles["boxes"], *boxes.parallel):
                self._drop(key)
            return
        parallel = []
        labels = schema[schema.roles["box_labels"]] if "box_labels" in schema.roles else None
        if isinstance(labels, Label) and labels.names == ():  # they stay as they are, with text
            self._roles["box_labels"] = BOX_LABEL
        elif isinstance(labels, Label):
            self._take(
                "box_labels", BOX_LABEL, Label(labels.names, multiple=True, names_key=BOX_TEXT)
            )
            fields[BOX_TEXT] = Sequence(Text())
            parallel += [BOX_LABEL, BOX_TEXT]
        for key in boxes.parallel:
            if key == schema.roles.get("masks"):
                self._remake(key, INSTANCE_MASK, Sequence(Mask(encoding="encoded")))
                parallel.append(INSTANCE_MASK)
            elif key != points and key not in self._gone:
                name = key.removeprefix(OBJECT_PREFIX).removeprefix("objects/")
                self.keys[key] = self._free(OBJECT_PREFIX + name)
                fields[self.keys[key]] = schema[key]
                parallel.append(self.keys[key])
        if points and isinstance(field := schema[points], Keypoints):
            field = replace(field, names=tuple(field._point_names), keys=POINT_KEYS)
            self._remake(points, KEYPOINTS, field)
            fields |= _point_parts(field)
            parallel += [POINT_COUNTS, KEYPOINTS]
        self._take("boxes", "boxes", Boxes(BOX_KEYS, parallel=tuple(parallel)))
        fields |= dict.fromkeys(BOX_KEYS, _LIST["float32"]) | {SOURCE_ID: Text()}
        self._gone.discard(SOURCE_ID if isinstance(schema.get(SOURCE_ID), Text) else None)
        self._has_numbers_for_ids = schema.get(SOURCE_ID) == INTEGER
        self.keys[SOURCE_ID] = SOURCE_ID

    def _take_the_rest(self) -> dict[str, str]:
        """Returns the new keys of the user's fields that could not keep their own."""
        schema, renamed = self._before, {}
        pictures = {key for key, f in schema.items() if isinstance(getattr(f, "item", f), Image)}
        rest = [k for k in schema if k not in self._gone and k not in self.keys]
        for own in sorted(rest, key=lambda key: key in self._fields or key in self._roles):
            if (key := self._free(own)) != own:
                renamed[own] = key
                self.keys |= {own + part: key + part for part in _OWN_FEATURES}
            if own in pictures:
                self._remake(own, key)
            else:
                self._fields[key] = schema[own]._renamed(self.keys)
        if caption := schema.roles.get("caption"):
            self._roles["caption"] = renamed.get(caption, caption)
        return renamed

    def key_for(self, own: str) -> str:
        return self._remade.get(own) or self.keys.get(own, own)

    def stored_name(self, name: str) -> str:
        return posixpath.basename(name) if self._layout.name == "inception" else name

    def apply(self, record: Record) -> Record:
        keys, gone = self.keys, self._gone
        given, stored = (
            {keys.get(key, key): value for key, value in part.items() if key not in gone}
            for part in (record.given, record.stored)
        )
        for own, key in self._remade.items():
            given[key] = record.given[own] if own in record.given else record.held(own)
        if self._has_numbers_for_ids:
            given[SOURCE_ID] = str(record[SOURCE_ID])
        given[self._layout.filename] = self.stored_name(record.name)
        return record.remade(self.schema, given | self._absent, stored)


class Rekey:
    """Gives the image another key, or adds a field of folds, and changes nothing else."""

    def __init__(
        self, schema: Schema, image_key: str | None, *, has_folds: bool, had_folds: bool
    ) -> None:
        """`had_folds` says that a field of that name is from an earlier pack, and not the
        user's.
        """
        own = schema.roles.get("image", "")
        if image_key in schema.fields.keys() - {own}:
            raise UsageError(f"--image-key {image_key} is taken by another feature.")
        parts = _OWN_FEATURES if image_key else ()
        self._keys = {own + part: f"{image_key}{part}" for part in parts}
        if has_folds and not had_folds and FOLD in schema:
            spare = next(
                key for n in itertools.count(1) if (key := "source_" * n + FOLD) not in schema
            )
            self._keys |= {FOLD + part: spare + part for part in _OWN_FEATURES}
        self.schema = schema.renamed(self._keys)
        if has_folds:
            self.schema = self.schema.with_field(FOLD, INTEGER)

    def apply(self, record: Record) -> Record:
        given, stored = (
            {self._keys.get(key, key): value for key, value in part.items()}
            for part in (record.given, record.stored)
        )
        return record.remade(self.schema, given, stored)
