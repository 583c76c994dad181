"""Chooses how a source's items become records, and describes the result."""

from dataclasses import replace

from tfreel._dataset.manifest import Manifest
from tfreel._errors import DataError, UsageError
from tfreel._packing import layouts
from tfreel._packing.classes import ClassMap, ClassOrder, map_classes
from tfreel._packing.config import RecordOptions
from tfreel._packing.encoder import Encoder, ItemEncoder
from tfreel._packing.relayout import NewLayout, prepare_new_layout, take_background
from tfreel._packing.rewriter import Rewriter, check_has_pictures
from tfreel._packing.shard_task import PackStats
from tfreel._schema.kinds import Field
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Boxes, Image
from tfreel._sources.files.masks import find_colours
from tfreel._sources.records import RecordSource
from tfreel._sources.source import Source
from tfreel._text import listed


class Recipe:
    """Records keep their own fields where the options allow it. All else goes into a layout."""

    classes: ClassMap
    encoder: Encoder

    def __init__(
        self, source: Source, options: RecordOptions, order: ClassOrder | None, old: Manifest | None
    ) -> None:
        self.source, self.options, self._order, self._old = source, options, order, old
        if not isinstance(source, RecordSource):
            self.encoder = self._item_encoder()
        elif _needs_new_layout(source, options):
            _check_can_change(source)
            prepare_new_layout(source)
            self.encoder = NewLayout(self._item_encoder(), source.datasets, source.new_labels)
        else:
            self.encoder = self._rewriter(source)
        if not order:
            self._check_mask_classes()

    def _check_mask_classes(self) -> None:
        """Labels are renumbered to fit merged classes, but the pixels of masks are not."""
        source, names = self.source, self.classes.names or []
        if isinstance(source, RecordSource):
            masked = [
                d for d in source.datasets if d.schema.class_key == d.schema.roles.get("mask")
            ]
            orders = [[source.new_labels.get(n) or n for n in d.classes or ()] for d in masked]
        else:
            is_semantic = source.has_masks and not (self._layout.has_boxes or source.label_kind)
            orders = [source.class_order or []] if is_semantic else []
        for order in filter(None, orders):
            if names[: len(order)] != order:
                raise UsageError(
                    f"Some masks number their classes {listed(order)}, and others {listed(names)}. "
                    "Give them one order first."
                )

    def _map_classes(self, base: int) -> ClassMap:
        existing = self._old.classes if self._old else None
        return map_classes(self.source, base, self.options.label_as, self._order, existing)

    def _rewriter(self, source: RecordSource) -> Rewriter:
        options = self.options
        if (
            options.changes_pixels
            or options.image_key
            or options.folds
            or self._order
            or source.new_labels
        ):
            _check_can_change(source)
        schema = source.datasets[0].schema
        if options.changes_pixels or options.image_key:
            check_has_pictures(schema)
        if options.image_key in set(schema) - {schema.roles.get("image")}:
            raise UsageError(f"--image-key {options.image_key} is taken by another feature.")
        if not options.changes_pixels:
            _check_images_agree(source)
        self.classes = self._map_classes(int(bool(self._order) and take_background(source)))
        return Rewriter(options, self.classes, source.datasets, source.new_labels)

    def _item_encoder(self) -> ItemEncoder:
        source, options = self.source, self.options
        if source.holds_arrays and source.holds_files and options.encode == "keep":
            raise UsageError(
                "The source mixes arrays with image files. Choose one form with --encode."
            )
        layout = layouts.choose_layout(source, options)
        options = replace(
            options, layout=layout.name, channels=options.channels or source.default_channels
        )
        if source.has_masks and not isinstance(source, RecordSource):
            options = replace(options, mask_colours=find_colours(source, options.mask_colours))
            if not layout.has_boxes and not layout.label_kind:
                source.class_names.clear()  # the masks have their own numbers
        has_one_class = layout.label_kind == "class" and not layout.has_boxes
        if options.label_as not in (None, "index") and not has_one_class:
            raise UsageError(f"--label-as {options.label_as} needs one class label an image.")
        if self._old and not layout.label_kind:  # unlabelled images may join labelled ones
            layout = replace(layout, label_kind=_label_kind(self._old))
        for key in source.fields:
            if (stored := layouts.field_key(layout, options, key)) != key:
                source.note(f"The column {key!r} is stored as {stored!r}.")
        if options.no_labels and not (layout.has_boxes or layout.has_masks):
            source.class_order = None
        self.options, self._layout = options, layout
        self.classes = self._map_classes(layout.base)
        extras = tuple(source.object_extras)
        return ItemEncoder(options, options.for_images, layout, self.classes, extras)

    def schema(self, tally: PackStats) -> Schema:
        kinds = sorted({f"{form.channels} channels of {form.dtype}" for form in tally.forms})
        if len(kinds) > 1:
            raise DataError(
                f"The images are of different kinds ({listed(kinds)}), and a dataset has one. "
                "Give the arrays one type, and choose with --channels."
            )
        if isinstance(self.encoder, Rewriter):
            schema = self.encoder.schema(tally.forms)
        else:
            schema = layouts.schema_of(
                self._layout, self.options, self.source, tally.forms, bool(self.classes.names)
            )
        return _merged(self._old.schema, schema) if self._old else schema


def _check_can_change(source: RecordSource) -> None:
    if source.datasets[0].schema.payload != "Example":
        raise UsageError(
            "These records are not Examples, so they can only be copied: merged, resharded, "
            "shuffled, split or compressed."
        )


def _check_images_agree(source: RecordSource) -> None:
    """One description has to serve all the merged records."""

    def kind(field: Field | None) -> object:
        if not isinstance(field, Image):
            return None
        return field.dtype if field.encoding == "encoded" else _essence(field)

    first, *others = source.datasets
    for other in others:
        if kind(first.schema.get("image")) != kind(other.schema.get("image")):
            raise UsageError(
                f"{first!r} stores images as {first.schema.get('image')}, and {other!r} as "
                f"{other.schema.get('image')}. Convert them to one form, as with "
                "--encode png --channels 3."
            )


def _needs_new_layout(source: RecordSource, options: RecordOptions) -> bool:
    schema = source.datasets[0].schema
    spatial = Spatial.of(schema, list(schema))
    # Stretching leaves every coordinate that is a fraction as it is.
    is_stretched = options.fit == "stretch"
    keypoints = [
        key for key in spatial.immovable if "keypoint" in key and key not in schema.point_parts
    ]
    keypoints = [] if is_stretched else keypoints
    if options.resizes and (stuck := [*keypoints, *spatial.frames]):
        raise UsageError(f"Resizing cannot move {listed(stuck)} with the image.")
    boxes = schema.get("boxes")
    moves_boxes = isinstance(boxes, Boxes) and not (is_stretched and boxes.fractions)
    is_asked_for = options.layout or options.label_as or options.no_labels
    return bool(is_asked_for or (options.resizes and moves_boxes))


def _label_kind(manifest: Manifest) -> str | None:
    if "label" not in manifest.schema.roles:
        return None
    if getattr(manifest.schema["label"], "multiple", False):
        return "tags"
    return "class" if manifest.classes else "target"


def _essence(field: Field | None) -> Field | None:
    """What records must agree on to share a field. A size that each one states may vary."""
    if isinstance(field, Image) and field.size_keys:
        field = replace(field, shape=None)
    elif isinstance(field, Boxes):
        field = replace(field, parallel=())
    return None if field is None else replace(field, optional=False)


def _merged(old: Schema, new: Schema) -> Schema:
    """The schema of a dataset after appending."""
    # Both as a manifest holds them, and by their stored keys rather than by role.
    olds, news = (dict(Schema.from_json(schema.to_json())) for schema in (old, new))
    needed = {*old.roles.values(), *new.roles.values()}
    fields = {}
    for key in olds | news:
        was, now = olds.get(key), news.get(key)
        if was is not None and now is not None:
            is_compatible = _essence(was) == _essence(now)
            fields[key] = replace(_loosened(was, now), optional=was.optional or now.optional)
        else:
            is_compatible = key not in needed
            field = news[key] if was is None else was
            # A list with one entry a box is merely empty where it is missing.
            is_list = key in old.object_keys | new.object_keys
            fields[key] = replace(field, optional=field.optional or not is_list)
        if not is_compatible:
            raise UsageError(
                f"The dataset has {key!r} as {was}, and the new records as {now}, "
                "so they cannot be appended."
            )
    return Schema(fields, old.roles, old.payload)


def _loosened(was: Field, now: Field) -> Field:
    if isinstance(was, Image) and isinstance(now, Image) and was.shape != now.shape:
        return replace(was, shape=None)
    if isinstance(was, Boxes) and isinstance(now, Boxes):
        return replace(was, parallel=tuple(dict.fromkeys(was.parallel + now.parallel)))
    return was
