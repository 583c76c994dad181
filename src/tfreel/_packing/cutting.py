"""Makes the record of a tile from that of its scene."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._edits.convert import scaled_areas
from tfreel._errors import UsageError
from tfreel._images.loading import load_picture
from tfreel._images.patches import Patch
from tfreel._images.pixels import Pixels, upright
from tfreel._images.probe import probe
from tfreel._packing.tiles import MIXED_BYTES
from tfreel._schema.conventions import SOURCE_ID
from tfreel._schema.numbers import INTEGER
from tfreel._schema.record import Record, size_of
from tfreel._schema.scales import Size, common_scale
from tfreel._schema.spatial import Spatial
from tfreel._sources.items import Item
from tfreel._sources.records import StoredRecords
from tfreel._sources.source import Part

TOP, LEFT = "tile_top", "tile_left"


class _Held:
    """The scenes, and rows of scenes, that were last cut.

    One thread makes each, and others wait.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Any, list[Any]] = OrderedDict()  # a lock, the value, its bytes

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Held, ()

    def get(self, key: Any, make: Callable[[], tuple[Any, int]]) -> Any:
        with self._lock:
            entry = self._entries.setdefault(key, [threading.Lock(), None, 0])
            self._entries.move_to_end(key)
        with entry[0]:
            if entry[1] is None:
                entry[1:] = make()
                with self._lock:
                    held = sum(own[2] for own in self._entries.values())
                    while held > 2 * MIXED_BYTES and len(self._entries) > 4:
                        held -= self._entries.popitem(last=False)[1][2]
            return entry[1]


class Cut:
    """Makes the records of one part's tiles."""

    def __init__(self, part: Part, tile: Size, pages: str | None) -> None:
        if taken := {TOP, LEFT} & part.schema.fields.keys():
            raise UsageError(f"The records are tiles already: they have {min(taken)!r}.")
        self._part, self._tile, self._pages, self._held = part, tile, pages, _Held()
        self._spatial = spatial = Spatial.of(part.schema, list(part.schema))
        if stuck := [
            *spatial.lists,
            *spatial.more_boxes,
            *(k for k in spatial.immovable if "keypoint" in k and k not in part.schema.point_parts),
        ]:
            raise UsageError(f"--tile cannot cut {stuck[0]!r} with the image.")
        loose = {k: replace(part.schema[k], shape=None) for k in spatial.pictures}  # type: ignore[call-arg]
        self.schema = part.schema.with_fields({**part.schema, **loose, TOP: INTEGER, LEFT: INTEGER})

    def _decoded(self, record: Record, key: str) -> Any:
        if not isinstance(picture := record.held(key), bytes):
            return picture
        if key not in self._spatial.images:
            return record[key]
        loaded = load_picture(picture, probe(picture), is_first_page=self._pages == "first")
        return (
            loaded.pixels
            if isinstance(self._part, StoredRecords)
            else upright(loaded.pixels, loaded.orientation)
        )

    def _scene(self, item: Item) -> tuple[Record, int]:
        record = self._part.record(item)
        values = {key: self._decoded(record, key) for key in self._spatial.pictures}
        lists = (self._spatial.boxes, self._spatial.points, *record.schema.instance_keys)
        values |= {key: record.held(key) for key in filter(None, lists)}
        size = sum(getattr(value, "nbytes", 1 << 16) for value in values.values())
        return record.replaced(values), size

    def _part_of(
        self, picture: Any, frame: Size, area: tuple[int, int, int, int], place: Any
    ) -> Pixels:
        scale = common_scale([(size_of(picture), frame)], is_mask=False) or (1, 1)
        top, left, height, width = (
            round(side * by) for side, by in zip(area, scale * 2, strict=True)
        )
        top, left = (
            max(min(at, side - own), 0)
            for at, side, own in zip((top, left), size_of(picture), (height, width), strict=True)
        )
        rows, columns = slice(top, top + height), slice(left, left + width)
        if getattr(picture, "is_in_strips", False):
            return self._held.get((place, top), lambda: (band := picture[rows, :], band.nbytes))[
                :, columns
            ]
        return picture[rows, columns]

    def _with_objects(
        self, record: Record, area: tuple[int, int, int, int], values: dict[str, Any]
    ) -> Record:
        spatial, (top, left, height, width) = self._spatial, area
        assert spatial.boxes
        whole = np.reshape(record.held(spatial.boxes), (-1, 4)) - (left, top, left, top)
        boxes = whole.clip(0, (width, height, width, height))
        before, after = ((own[:, 2:] - own[:, :2]).prod(axis=1) for own in (whole, boxes))
        record = record.with_objects(np.flatnonzero(after > 0).tolist(), len(boxes))
        values |= {spatial.boxes: boxes[after > 0]} | scaled_areas(
            record, (after / np.where(before, before, 1))[after > 0]
        )
        if spatial.points:
            points = np.array(record.held(spatial.points)) - (left, top, 0)
            points[
                ((points[..., :2] < 0) | (points[..., :2] > (width, height))).any(axis=2)
                | (points[..., 2] <= 0)
            ] = 0
            values[spatial.points] = points
        for key in record.schema.instance_keys:
            values[key] = [
                Patch.of(p.pixels, p.top - top, p.left - left, (height, width))
                for p in record.held(key)
            ]
        return record

    def outline(self, item: Item) -> Record:
        assert item.tile
        return self._part.outline(item).replaced(
            {TOP: item.tile.top, LEFT: item.tile.left}, self.schema
        )

    def record(self, item: Item) -> Record:
        assert item.tile
        scene, top, left = item.tile
        record = self._held.get(scene, lambda: self._scene(item))
        frame, values = record.size, dict[str, Any]({TOP: top, LEFT: left})
        area = top, left, min(self._tile[0], frame[0]), min(self._tile[1], frame[1])
        for key in (key for key in self._spatial.pictures if record.given[key] is not None):
            values[key] = np.ascontiguousarray(
                self._part_of(record.given[key], frame, area, (scene, key))
            )
        record = self._with_objects(record, area, values) if self._spatial.boxes else record
        record = record.replaced(values, self.schema)
        stored = {key: value for key, value in record.stored.items() if key != SOURCE_ID}
        # What was mended in the scene counts once.
        changes = list(record.changes) if (top, left) == (0, 0) else []
        return Record(
            self.schema,
            record.name,
            record.given,
            stored,
            place=record.place,
            size=record.size,
            changes=changes,
        )
