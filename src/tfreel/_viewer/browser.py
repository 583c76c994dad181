"""What the viewer can ask about a dataset. It knows nothing of HTTP."""

import functools
import io
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.columns import as_rows
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import Labels, forgiving_column, label_key
from tfreel._dataset.preview import (
    captions,
    find_displays,
    has_pictures,
    name_by_place,
    quick_classes,
    shape_candidates,
    text_of,
    tile_of,
)
from tfreel._errors import DataError, RecordLocation, UsageError
from tfreel._images.display import Display, checked_bands
from tfreel._images.sheet import Pen, Tile, draw_tile
from tfreel._records.example import Features
from tfreel._schema.infer import override
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image, parse_shape
from tfreel._schema.schema import Schema
from tfreel._text import command_line
from tfreel._tools.cat import summarise
from tfreel._tools.inspect import class_counts, describe_field, shape_option
from tfreel._tools.opening import Opened, Shape, joined, open_splits, split_of
from tfreel._tools.statistics import box_sizes, picture_facts, sampled_records
from tfreel._viewer.background_audit import BackgroundAudit
from tfreel._viewer.charts import charts
from tfreel._viewer.columns import Columns
from tfreel._viewer.expression import matching
from tfreel._viewer.joined_table import Join, with_table

_CHARTED_IMAGES, _LONGEST_CAPTION, _DISPLAYS_FROM = 1500, 2000, 24
_TABLE_COLUMNS, _LONGEST_LIST = 12, 256


class Query(NamedTuple):
    split: str = ""
    label: str = ""
    text: str = ""
    where: str = ""
    sort: str = ""


def _clipped(value: Any, most: int) -> Any:
    """JavaScript would round a long integer, so that is sent as text."""
    if isinstance(value, list):
        rest = [f"… {len(value) - most:,} more"] if len(value) > most else []
        return [_clipped(item, most) for item in value[:most]] + rest
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def _pack_command(data: Opened) -> str:
    """The one that applies the marks. It keeps the splits that are not shown."""
    if isinstance(data, Dataset):
        return 'tfreel.pack(data, "DEST", exclude="exclude.json")'
    paths = [data] if isinstance(data, str | os.PathLike) else data
    words = map(str, paths) if isinstance(paths, list | tuple) else ["SOURCE"]
    return command_line(["tfreel", "pack", *words, "DEST", "--exclude", "exclude.json"])


class Browser:
    def __init__(
        self,
        data: Opened,
        split: str | None,
        shape: Shape,
        bands: str | None = None,
        join: Join | None = None,
    ) -> None:
        if isinstance(data, Dataset) and reader_of(data).maps:
            raise UsageError(
                "The viewer shows stored records, and not what map makes of them. View the "
                "dataset without it, or pack the mapped one."
            )
        self._bands = ",".join(map(str, checked_bands(bands)))
        self._open = functools.partial(open_splits, data, split, forgives_damage=True)
        self._splits = self._open(shape)
        self._data = joined(self._splits)
        sizes = {name: len(part) for name, part in self._splits.items()}
        if join:
            splits = [name for name, size in sizes.items() for _ in range(size)]
            self._data = with_table(self._data, splits, join)
        self._columns = Columns(self._data, sizes)
        self._shapes = [shape_option(image) for image, _ in shape_candidates(reader_of(self._data))]
        self._classes = quick_classes(reader_of(self._data))
        self._command = _pack_command(data)
        self._only_split = split if split in self._splits else None
        self._audits: dict[Image | None, BackgroundAudit] = {}  # by the shape picked
        self._audit_lock = threading.Lock()
        self._schema = functools.lru_cache(16)(self._schema_with)
        self.overview = functools.lru_cache(16)(self._overview_with)
        self._displays = functools.lru_cache(16)(self._displays_with)
        self.matching = functools.lru_cache(8)(self._find_matching)

    def _schema_with(self, shape: str) -> Schema:
        if not self._shapes:
            return self._data.schema
        image = parse_shape(shape or self._shapes[0])
        return override(
            self._data.schema, {"image": image}, reader_of(self._data).description.sample_payloads()
        )

    def _displays_with(self, shape: str, bands: str) -> dict[str, Display]:
        records = sampled_records(self._data, _DISPLAYS_FROM)
        return find_displays(self._schema(shape), records, checked_bands(bands or self._bands))

    def check_bands(self, shape: str, bands: str) -> None:
        self._displays(shape, bands)

    def info(self) -> dict[str, Any]:
        schema, columns = self._schema(""), self._columns
        label = schema.get("label")
        return {
            "sortable": [name for name in columns.keys if not columns.is_list(name)],
            "showable": list(columns.keys),
            "added": columns.added,
            "canRelabel": isinstance(label, Label) and not label.multiple,
            "name": reader_of(self._data).catalog.name,
            "records": len(self._data),
            "fingerprint": reader_of(self._data).fingerprint,
            "splits": {name: len(part) for name, part in self._splits.items()},
            "hasLabels": label_key(schema) is not None,
            "hasNames": schema.name_key is not None,
            "hasCaptions": "caption" in schema.roles,
            "hasOverlays": bool({"boxes", "mask"} & schema.roles.keys()),
            "command": self._command,
            "onlySplit": self._only_split,
            "hasPictures": has_pictures(schema),
            "shapes": self._shapes,
            "channels": getattr(schema.get("image"), "channels", None) or 3,
            "bands": self._bands,
            "columns": list(schema)[:_TABLE_COLUMNS],
            "fieldCount": len(schema),
        }

    def check_shape(self, shape: str) -> None:
        """Raises if the pixels do not fit it."""
        schema = self._schema(shape)
        if not self._shapes:
            return
        for features, place in sampled_records(self._data, 1):
            try:
                schema.read(schema.roles.get("image", ""), features, place)
            except DataError:
                raise UsageError(f"The pixels do not fit the shape {shape}.") from None

    def classes(self) -> list[str]:
        self._classes = self._data.classes
        return self._classes or []

    @functools.cached_property
    def _labels(self) -> Labels:
        return Labels.read(self._data)

    @functools.cached_property
    def _names(self) -> list[str]:
        """Chunks of names and captions, a record a line, which take far less memory than a list."""
        schema = self._data.schema
        keys = filter(None, (schema.name_key, schema.roles.get("caption")))

        def line(*values: Any) -> str:
            texts = (text for v in values for text in ([v] if isinstance(v, str) else v or ()))
            return "\t".join(texts).replace("\n", " ").lower()

        columns = (forgiving_column(self._data, key) for key in keys)
        return ["\n".join(map(line, *chunks)) for chunks in zip(*columns, strict=True)]

    def _span_of(self, split: str) -> range:
        start = 0
        for name, part in self._splits.items():
            if name == split:
                return range(start, start + len(part))
            start += len(part)
        raise UsageError(f"There is no split {split!r}.")

    def _find_matching(self, query: Query) -> Any:
        """Returns the indices of the records that meet it, in its order."""
        split, label, text, where, sort = query
        span = self._span_of(split) if split else range(len(self._data))
        if not any(query[1:]):
            return span
        is_match = np.zeros(len(self._data), bool)
        is_match[span.start : span.stop] = True
        if label:
            named = [*enumerate(self.classes()), (-1, "unlabelled")]
            is_wanted = np.isin(self._labels.numbers, [n for n, name in named if name == label])
            is_match &= np.bincount(self._labels.owners[is_wanted], minlength=len(is_match)) > 0
        if text:
            text = text.lower()
            hits = [text in name for chunk in self._names for name in chunk.split("\n")]
            is_match &= np.array(hits or False)
        if where.strip():
            is_match &= matching(where, self._columns)
        if not sort:
            return np.flatnonzero(is_match)
        is_descending = sort.startswith("-") and sort not in self._columns
        if (column := self._columns[sort[is_descending:]]).owners is not None:
            raise UsageError(f"{sort[is_descending:]} is a list, which has no order to sort by.")
        order = column.order(is_descending)
        return order[is_match[order]]

    def charts(self, query: Query, pair: list[str]) -> dict[str, Any]:
        chosen, found = np.zeros(len(self._data), bool), self.matching(query._replace(sort=""))
        chosen[as_rows(found)] = True
        schema = self._data.schema
        skipped = {*schema.describing, schema.name_key or "", "caption", "split"}
        return charts(self._columns, chosen, pair, skipped)

    def _read(self, index: int) -> tuple[Features, RecordLocation]:
        if not 0 <= index < len(self._data):
            raise UsageError(f"There is no record {index}; the last is {len(self._data) - 1:,}.")
        return reader_of(self._data).features(index)

    def _card(self, index: int, with_values: bool, shown: Sequence[str] = ()) -> dict[str, Any]:
        schema = self._schema("")
        card: dict[str, Any] = {"index": index, "split": split_of(self._splits, index)}
        try:
            features, place = self._read(index)
            card["caption"], card["name"] = captions(schema, self._classes, features, place)
            card["text"] = text_of(schema, features, place)[:_LONGEST_CAPTION]
            own = ((name, self._columns.keys[name]) for name in shown)
            card["shown"] = [
                self._columns.text_of(name, schema.read(key, features, place))[:_LONGEST_CAPTION]
                for name, key in own
            ]
            if with_values:
                values = summarise(features, schema)
                card["values"] = [
                    _clipped(values.get(key), 8) for key in list(schema)[:_TABLE_COLUMNS]
                ]
        except DataError as error:
            card["fault"] = str(error)
        card["known"] = card.get("name") or self._name_unread(index)
        return card

    def _name_unread(self, index: int) -> str:
        """What --exclude calls a record that gave no name. A file read in place still has one."""
        reader, schema = reader_of(self._data), self._data.schema
        place = reader.shards.place(row := reader.row(index))
        if (key := schema.name_key) and (outline := reader.shards.outline(row, [key])):
            return schema.read(key, schema.parse(outline, place), place)
        return name_by_place(place)

    def page(
        self, query: Query, shown: list[str], seed: int, offset: int, limit: int
    ) -> dict[str, Any]:
        found, shown = self.matching(query), [name for name in shown if name in self._columns.keys]
        positions = np.arange(
            min(offset, len(found)), min(offset + limit, len(found)), dtype=np.int64
        )
        if seed and len(found):
            positions = _native.permute(positions, len(found), len(found), seed)
        with_values = not has_pictures(self._schema(""))
        return {
            "total": len(found),
            "items": [self._card(int(found[p]), with_values, shown) for p in positions.tolist()],
        }

    def _readable(self, key: str, features: Features, place: RecordLocation) -> Any:
        """Returns, as text, the numbers that are stored as bytes."""
        try:
            if (value := self._data.schema.read(key, features, place)) is None:
                return None
        except DataError as error:
            return str(error)
        text = ", ".join(map(str, np.ravel(value)[:_LONGEST_LIST]))
        return f"[{text}{', …' * (np.size(value) > _LONGEST_LIST)}]" if np.ndim(value) else text

    def record(self, index: int) -> dict[str, Any]:
        try:
            features, place = self._read(index)
        except DataError:
            return self._card(index, False) | {"fields": [], "place": ""}
        schema = self._data.schema
        values, added = summarise(features, schema), reader_of(self._data).shards.overlay.keys
        raw = (k for k, own in schema.items() if isinstance(own, Array) and own.encoding == "raw")
        values |= {key: self._readable(key, features, place) for key in raw}
        names = {key: name for name, key in self._columns.keys.items()}
        for key in (key for key in added if key in names and self._columns[key].classes):
            if isinstance(number := values.get(key), int):
                values[key] = f"{number} ({self._columns.text_of(names[key], number)})"
        keys = sorted(
            values.keys() - schema.helper_keys,
            key=lambda k: (k not in added, k != schema.class_key, k not in names, k),
        )
        fields = [
            {
                "key": key,
                "kind": describe_field(schema[key]) if key in schema else "",
                "value": _clipped(values[key], _LONGEST_LIST),
            }
            for key in keys
        ]
        return self._card(index, False) | {"fields": fields, "place": str(place)}

    def picture(
        self, index: int, size: int, shape: str, overlays: bool = True, bands: str = ""
    ) -> bytes:
        displays = self._displays(shape, bands)
        tile = tile_of(self._schema(shape), self._classes, *self._read(index), displays, size)
        if tile.pictures and not overlays:
            tile = Tile(tile.pictures)
        if not tile.pictures and tile.mask is None:
            raise DataError("This record has no image.")
        file, width = io.BytesIO(), 2 * size if len(tile.pictures) > 1 else size
        draw_tile(tile, size, width, Pen()).save(file, "JPEG", quality=90, subsampling=0)
        return file.getvalue()

    def _overview_with(self, shape: str) -> dict[str, Any]:
        warnings: list[str] = []
        counts = {name: class_counts(name, part, warnings) for name, part in self._splits.items()}
        facts = picture_facts(self._data, self._schema(shape), _CHARTED_IMAGES, warnings)
        # Pairs, because JavaScript reorders keys that look like numbers.
        return {
            "classCounts": [[name, list(own.items())] for name, own in counts.items()],
            "images": facts,
            "boxes": box_sizes(self._data, _CHARTED_IMAGES),
            "warnings": warnings,
        }

    def audit(self, shape: str) -> dict[str, Any]:
        """Starts the audit if need be, and says how far it is."""
        image = parse_shape(shape) if shape and self._shapes else None
        with self._audit_lock:
            if image not in self._audits:
                self.check_shape(shape)
                splits = self._open(image) if image else self._splits
                self._audits[image] = BackgroundAudit(splits)
        return self._audits[image].state
