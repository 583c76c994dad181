"""Chooses the edits that turn a source's records into those that are stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tfreel._dataset.dataset import reader_of
from tfreel._dataset.manifest import Manifest
from tfreel._edits.conform import Conform, appended
from tfreel._edits.convert import Convert
from tfreel._edits.edit import Edit
from tfreel._edits.layout import FOLD, Layout, Rekey, Relayout, counts_from_one, layout_for
from tfreel._edits.paint import Paint
from tfreel._edits.reclass import Reclass
from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._packing.classes import ClassMap, ClassOrder, map_classes
from tfreel._packing.config import RecordOptions
from tfreel._packing.cutting import Cut
from tfreel._packing.history import History
from tfreel._records.example import Features
from tfreel._schema.conventions import SOURCE_ID
from tfreel._schema.matching import Disagreement, merged
from tfreel._schema.numbers import INTEGER
from tfreel._schema.pictures import Image
from tfreel._schema.record import Record
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.values import widest
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.records import StoredRecords
from tfreel._sources.source import Part, Source, SourceClasses
from tfreel._text import listed


@dataclass(frozen=True)
class Recipe:
    """It holds no items, so it is all that a worker needs beside its own."""

    parts: tuple[Part, ...]
    edits: tuple[tuple[Edit, ...], ...]  # for each part
    schema: Schema  # of the dataset, with any records that it had before
    classes: ClassMap
    options: RecordOptions
    relayout: Relayout | None  # of the first part
    cuts: tuple[Cut, ...] = ()  # for each part, if the items are tiles

    def _maker(self, item: Item) -> Part | Cut:
        return (self.cuts or self.parts)[item.part]

    def record(self, item: Item, serial: int = 0, fold: int | None = None) -> Record:
        """`serial` becomes the id of a record that needs one. Raises DataError for a skip."""
        record = self._maker(item).record(item)
        for edit in self.edits[item.part]:
            record = edit.apply(record)
        if (
            (self.relayout or self.cuts)
            and SOURCE_ID in record.schema
            and SOURCE_ID not in record.given | record.stored
        ):
            record = record.replaced({SOURCE_ID: str(serial)})
        return record if fold is None else record.replaced({FOLD: fold})

    @cached_property
    def plain_keys(self) -> frozenset[str]:
        """The features that are known without reading a picture."""
        schema = self.schema
        moved = Spatial.of(schema, list(schema)).moved | schema.object_keys | {SOURCE_ID, FOLD}
        if any(isinstance(edit, Paint) for edits in self.edits for edit in edits):
            return frozenset()
        return frozenset(schema.fields.keys() - moved - schema.describing.keys())

    def features(self, item: Item, keys: Collection[str]) -> Features:
        """Returns stored features, among them those. No picture is read if they do not need it."""
        if not self.plain_keys >= set(keys):
            return self.record(item).features()
        return self.outline(item).features(keys)

    def outline(self, item: Item) -> Record:
        """Returns a record of which only the `plain_keys` are as they will be stored."""
        record = self._maker(item).outline(item)
        for edit in self.edits[item.part]:
            record = record if isinstance(edit, Convert) else edit.apply(record)
        return record

    def picture(self, item: Item) -> bytes | Pixels:
        """Returns the item's image as the source has it; or its whole record, if it has none."""
        record = (
            self.cuts[item.part].record(item) if self.cuts else self.parts[item.part].outline(item)
        )
        has_image = isinstance(record.schema.get("image"), Image)
        picture = record.held(record.schema.roles["image"]) if has_image else None
        return record.encoded()[0] if picture is None else picture

    def key_for(self, key: str) -> str:
        """Returns the key under which a field of the source is stored."""
        return self.relayout.key_for(key) if self.relayout else key

    def final_schema(
        self, shapes: Mapping[str, set[tuple[int, ...]]], old: Manifest | None
    ) -> Schema:
        """`shapes` are those of the raw images that were converted.

        One that all share is stated.
        """
        fields = dict(self.schema)
        for key, found in shapes.items():
            if type(fields[key]) is not Image:
                continue
            before = (
                {getattr(old.schema[key], "shape", None)} if old and key in old.schema else set()
            )
            shape = next(iter(found)) if len(found | before) == 1 else None
            fields[key] = replace(fields[key], shape=shape)  # type: ignore[call-arg]
        if self.classes.numbers and not self.classes.names and "label" in self.schema.roles:
            fields[self.schema.roles["label"]] = INTEGER
        return self.schema.with_fields(fields)


def _check_can_change(schema: Schema, *, needs_pictures: bool) -> None:
    if schema.payload != "Example":
        raise UsageError(
            "These records are not Examples, so they can only be copied: merged, resharded, "
            "shuffled, split or compressed."
        )
    if needs_pictures and not isinstance(schema.get("image"), Image):
        raise UsageError(
            "These records hold no image of known shape to convert. For raw pixels, pass "
            "--shape H,W,C."
        )


def _check_mask_classes(source: Source, names: list[str]) -> None:
    """Labels are renumbered to fit merged classes, but the pixels of masks are not."""
    renamed = source.classes.renamed or {}
    for part in source.parts:
        own = part.classes if isinstance(part, StoredRecords) else source.classes.order or []
        order = (
            [renamed.get(name) or name for name in own] if isinstance(part, StoredRecords) else own
        )
        if names[: len(order)] != order:
            raise UsageError(
                f"Some masks number their classes {listed(order)}, and others {listed(names)}. "
                "Give them one order first."
            )


def _map_classes(
    source: Source,
    options: RecordOptions,
    layout: Layout | None,
    order: ClassOrder | None,
    old: Manifest | None,
    log: Log,
) -> ClassMap:
    schema, stated = source.parts[0].schema, source.classes
    base = int(counts_from_one(layout, schema)) if layout else 0
    if (
        stated.has_background
        and (layout or order)
        and stated.order
        and stated.order[0] not in stated.used
    ):
        stated, base = stated._replace(order=stated.order[1:]), base if layout else 1
    has_label = "label" in schema.roles and not options.no_labels
    has_boxes = "boxes" in schema.roles and not (layout and layout.name == "deeplab")
    is_semantic = "mask" in schema.roles and not (has_label or has_boxes)
    if is_semantic:  # the masks have their own numbers
        stated = stated._replace(used=frozenset())
    elif options.no_labels and "boxes" not in schema.roles:
        stated = SourceClasses()
    source = replace(source, classes=stated)
    classes = map_classes(source, base, options.label_as, order, old.classes if old else None, log)
    if is_semantic and not order:
        _check_mask_classes(source, classes.names or [])
    return classes


def _reclass(source: Source, part: Part, start: Schema, classes: ClassMap) -> Reclass | None:
    renamed, own = source.classes.renamed or {}, part.classes
    is_stored = isinstance(part, StoredRecords)
    if is_stored and not renamed and (classes.names or [])[: len(own)] == own:
        return None
    _check_can_change(part.schema, needs_pictures=False)
    names = (renamed.get(label, label) for label in own)
    numbers = [None if name is None else classes.numbers.get(name, -1) for name in names]
    return Reclass(start, numbers, classes.names)


def _edits(
    part: Part,
    start: Schema,
    reclass: Reclass | None,
    layout: Layout | None,
    options: RecordOptions,
    old: Manifest | None,
    is_in_place: bool,
) -> list[Edit]:
    edits: list[Edit] = [reclass] if reclass else []

    def schema() -> Schema:
        return edits[-1].schema if edits else start.with_classes(part.classes or None)

    if layout or options.changes_pixels or options.image_key or options.folds:
        is_about_pictures = bool(layout or options.changes_pixels or options.image_key)
        _check_can_change(part.schema, needs_pictures=is_about_pictures)
    if layout and layout.name == "deeplab" and "mask" not in schema().roles:
        edits.append(Paint(schema()))
    if layout:
        edits.append(
            Relayout(
                schema(),
                layout,
                image_key=options.image_key,
                label_as=options.label_as,
                has_labels=not options.no_labels,
                has_folds=bool(options.folds),
                like=old.schema if old else None,
            )
        )
    elif options.image_key or options.folds:
        manifest = isinstance(part, StoredRecords) and reader_of(part.data).catalog.manifest
        had_folds = bool(manifest and manifest.options.get("folds"))
        edits.append(
            Rekey(schema(), options.image_key, has_folds=bool(options.folds), had_folds=had_folds)
        )
    if layout or options.changes_pixels or options.tile:
        # Readers of records ignore EXIF, and any boxes were drawn accordingly.
        upright = not isinstance(part, StoredRecords)
        edits.append(
            Convert(
                schema(),
                replace(options.for_images, upright=upright, keeps_webp=is_in_place),
                old.schema if old else None,
            )
        )
    return edits


def _common_schema(parts: Sequence[Part], schemas: list[Schema]) -> Schema:
    try:
        return merged(schemas, widest)
    except Disagreement as odd:
        first, second = (schemas[number].get(odd.key) for number in (odd.first, odd.second))
        names = [repr(getattr(parts[number], "data", "")) for number in (odd.first, odd.second)]
        remedy = "Convert them to one form, as with --encode png --channels 3."
        raise UsageError(
            f"{names[0]} stores {odd.key!r} as {first!r:.200}, and {names[1]} as {second!r:.200}. "
            + (remedy if isinstance(first, Image) else "Give it one kind with `map` first.")
        ) from None


def make_recipe(
    source: Source, options: RecordOptions, order: ClassOrder | None, old: Manifest | None, log: Log
) -> Recipe:
    """Stored records keep their own keys, unless the options ask for what only a layout gives."""
    first, layout = source.parts[0], None
    if (
        options.layout
        or options.label_as
        or options.no_labels
        or not isinstance(first, StoredRecords)
    ):
        layout = layout_for(first.schema, options.layout)
        options = replace(options, layout=layout.name, **source.decided)
    classes = _map_classes(source, options, layout, order, old, log)
    cuts = tuple(Cut(part, options.tile, options.pages) for part in source.parts if options.tile)
    starts = [maker.schema for maker in cuts or source.parts]
    edits = [
        _edits(
            part,
            start,
            _reclass(source, part, start, classes),
            layout,
            options,
            old,
            source.is_in_place,
        )
        for part, start in zip(source.parts, starts, strict=True)
    ]
    schemas = [own[-1].schema if own else start for start, own in zip(starts, edits, strict=True)]
    schema = _common_schema(source.parts, schemas)
    if old:
        schema = appended(old.schema, schema, is_of_format_2=History.of(old).rounds_decimals)
    for own, before in zip(edits, schemas, strict=True):
        own += [conform] if (conform := Conform(before, schema)).keys else []
    relayout = next((edit for edit in edits[0] if isinstance(edit, Relayout)), None)
    for key, stored in relayout.renamed.items() if relayout else ():
        log.note(f"The column {key!r} is stored as {stored!r}.")
    return Recipe(source.parts, tuple(map(tuple, edits)), schema, classes, options, relayout, cuts)
