"""Chooses how a source's items become records, and describes the result."""

import json
from dataclasses import replace

from tfreel._dataset.manifest import Manifest
from tfreel._errors import UsageError
from tfreel._packing import layouts
from tfreel._packing.classes import map_classes
from tfreel._packing.encoder import Encoder, ItemEncoder
from tfreel._packing.options import Options
from tfreel._packing.relayout import NewLayout, prepare_new_layout
from tfreel._packing.rewriter import Rewriter, changes_pixels, check_has_pictures
from tfreel._packing.shard_task import (
    Tally,
)
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Image
from tfreel._sources.items import Source
from tfreel._sources.masks import find_colours
from tfreel._sources.records import RecordSource
from tfreel._text import listed


class Recipe:
    """How this source's items become records."""

    def __init__(
        self, source: Source, options: Options, classes: list[str] | None, old: Manifest | None
    ) -> None:
        self.source, self._old = source, old
        existing = old.classes if old else None
        self._rewriter: Rewriter | None = None
        self.encoder: Encoder
        if isinstance(source, RecordSource) and not self._needs_new_layout(source, options):
            if changes_pixels(options) or options.image_key:
                check_has_pictures(source.datasets[0].schema)
            self.options = options
            self.classes = map_classes(source, 0, None, classes, existing)
            self.encoder = self._rewriter = Rewriter(options, self.classes, source.datasets)
            return
        if isinstance(source, RecordSource):
            prepare_new_layout(source)
        if source.holds_arrays and source.holds_files and options.encode == "keep":
            raise UsageError(
                "The source mixes arrays with image files. Choose one form with --encode."
            )
        self.layout = layout = layouts.choose_layout(source, options)
        options = replace(
            options, layout=layout.name, channels=options.channels or source.default_channels
        )
        if source.has_masks and not isinstance(source, RecordSource):
            options = replace(options, mask_colours=find_colours(source, options.mask_colours))
            if not layout.has_boxes and not layout.label_kind:
                source.class_names.clear()  # the masks have their own numbers
        if (
            options.label_as
            and (layout.has_boxes or layout.label_kind != "class")
            and options.label_as != "index"
        ):
            raise UsageError(f"--label-as {options.label_as} needs one class label an image.")
        if old and "label" in old.schema.roles and not layout.label_kind:
            is_tags = getattr(old.schema["label"], "multiple", False)
            self.layout = layout = replace(
                layout, label_kind="tags" if is_tags else "class" if old.classes else "target"
            )
        self.options, self.classes = (
            options,
            map_classes(source, layout.base, options.label_as, classes, existing),
        )
        self.encoder = ItemEncoder(
            options, options.for_images, layout, self.classes, tuple(source.object_extras)
        )
        if isinstance(source, RecordSource):
            self.encoder = NewLayout(self.encoder, source.datasets)
        for key in source.fields:
            if (stored := layouts.field_key(layout, options, key)) != key:
                source.note(f"The column {key!r} is stored as {stored!r}.")

    @staticmethod
    def _needs_new_layout(source: RecordSource, options: Options) -> bool:
        schema = source.datasets[0].schema
        spatial = Spatial.of(schema, list(schema))
        is_resized = options.size or options.max_side or options.min_side
        if is_resized and (
            stuck := [k for k in spatial.immovable if options.fit != "stretch" and "keypoint" in k]
            + list(spatial.frames)
        ):
            raise UsageError(f"Resizing cannot move {listed(stuck)} with the image.")
        moves_boxes = (
            spatial.boxes
            and is_resized
            and (options.fit != "stretch" or not getattr(schema["boxes"], "fractions", True))
        )
        return bool(options.layout or options.label_as or options.no_labels or moves_boxes)

    def schema(self, tally: Tally) -> Schema:
        if self._rewriter:
            schema = self._rewriter.schema(tally.forms)
        else:
            schema = layouts.schema_of(
                self.layout, self.options, self.source, tally.forms, bool(self.classes.names)
            )
        return _merged(self._old.schema, schema) if self._old else schema


def _merged(old: Schema, new: Schema) -> Schema:
    fields = {}
    for key in {**old, **new}:
        first, second = (schema.to_json()["fields"].get(key) for schema in (old, new))
        field = old[key] if first else new[key]
        if isinstance(field, Image) and second and field.size_keys and first != second:
            field = replace(field, shape=None)
        loose = ("optional", "shape" if getattr(field, "size_keys", None) else "", "parallel")
        differs = (
            first
            and second
            and any(
                json.dumps(first.get(k)) != json.dumps(second.get(k))
                for k in {*first, *second} - set(loose)
            )
        )
        if differs or (
            key in (*old.roles.values(), *new.roles.values()) and not (first and second)
        ):
            raise UsageError(
                f"The dataset has {key!r} as {old.get(key)}, and the new records as {new.get(key)}, so they cannot be appended."
            )
        is_partial = not (first and second) and key not in old.object_keys | new.object_keys
        fields[key] = replace(
            field,
            optional=is_partial or any(d and d.get("optional", False) for d in (first, second)),
        )
    if "boxes" in old.roles:
        parallel = dict.fromkeys(
            getattr(old["boxes"], "parallel", ()) + getattr(new["boxes"], "parallel", ())
        )
        fields[old.roles["boxes"]] = replace(old["boxes"], parallel=tuple(parallel))  # type: ignore[call-arg]
    return Schema(fields, old.roles, old.payload)
