"""--tile: one item for each tile of a scene, and the order in which they are cut."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfreel._errors import DataError, UsageError
from tfreel._images.keep import upright_frame
from tfreel._images.regions import Regions
from tfreel._packing.splitting import Numbers
from tfreel._schema.pictures import Image
from tfreel._schema.record import size_of
from tfreel._schema.scales import Size
from tfreel._schema.spatial import Spatial
from tfreel._sources.items import Item, Tile
from tfreel._sources.log import Log
from tfreel._sources.records import StoredRecords
from tfreel._sources.refs import Linked
from tfreel._sources.source import Items, Part, Source, Summary, Tiling
from tfreel._threads import ordered_map

MIXED_BYTES = 128 << 20  # of decoded scenes whose tiles are shuffled together
_MOST_TILES = 100_000_000


def _starts(side: int, tile: int, stride: int) -> list[int]:
    """The last tile ends at the edge."""
    return [*range(0, side - tile, stride), max(side - tile, 0)]


@dataclass(frozen=True)
class _TileItems:
    scenes: Items
    places: Numbers  # for each tile: its scene's index, its top and its left

    def __getitem__(self, index: int) -> Item:
        tile = Tile(*self.places[index].tolist())
        return Item(*self.scenes[tile.scene])._replace(tile=tile, source_id=None)


def _measure(part: Part, item: Item) -> tuple[Size, int, bool]:
    """Returns a scene's size, the bytes of a pixel that it takes to cut it, and if by rows."""
    record = part.outline(item)
    link = record.given.get(key := part.schema.roles["image"])
    image = link.in_regions(are_numbers=False) if isinstance(link, Linked) else record.held(key)
    size = (
        upright_frame(image)[0]
        if isinstance(image, bytes) and not isinstance(part, StoredRecords)
        else size_of(image)
    )
    forms = Spatial.of(part.schema, list(part.schema)).forms.values()
    weight = sum(form.channels * form.dtype.itemsize for form in forms)
    in_regions = isinstance(image, Regions)
    return size, 0 if in_regions and not image.is_in_strips else weight, in_regions


def tiled(source: Source, tile: Size, stride: Size, log: Log) -> Source:
    if any(type(part.schema.get("image")) is not Image for part in source.parts):
        raise UsageError("--tile needs images of a known shape.")

    def measured(index: int) -> Any:
        try:
            return _measure(source.parts[(item := source.item(index)).part], item)
        except DataError as error:
            return error

    summary, places, blocks, costs = Summary(), [], list[Any](), list[int]()
    strata, splits = list(source.summary.strata), list(source.summary.splits)
    for index, found in enumerate(ordered_map(measured, range(len(source)))):
        split = splits[source.summary.split_codes[index]]
        if isinstance(found, DataError):
            log.skip(source.item(index).name, str(found), split)
            continue
        (height, width), weight, by_rows = found
        tops, lefts = map(_starts, (height, width), tile, stride)
        if len(summary) + (count := len(tops) * len(lefts)) > _MOST_TILES:
            raise UsageError(f"That makes over {_MOST_TILES:,} tiles. Raise --tile or --stride.")
        grid = np.stack(np.meshgrid([index], tops, lefts, indexing="ij"), -1).reshape(-1, 3)
        places.append(grid)
        blocks.append(len(costs) + np.arange(count) // (len(lefts) if by_rows else count))
        costs += [weight * width * tile[0]] * len(tops) if by_rows else [weight * width * height]
        size = (
            source.summary.sizes[index]
            * min(tile[0], height)
            * min(tile[1], width)
            // (height * width)
        )
        summary.add(strata[source.summary.stratum_codes[index]], split, size, count)
    all_places = np.concatenate(places or [np.zeros((0, 3), np.int64)])
    tiling = Tiling(
        all_places[:, 0], np.concatenate(blocks or [all_places[:, 0]]), np.array(costs, np.int64)
    )
    return replace(
        source, items=_TileItems(source.items, all_places), summary=summary, tiling=tiling
    )


def in_cutting_order(indices: Numbers, tiling: Tiling) -> Numbers:
    """Keeps a random order within groups of as many scenes as can be held at once."""
    blocks, first = np.unique(tiling.blocks[indices], return_index=True)
    order = blocks[np.argsort(first)]
    groups = np.zeros(len(tiling.costs), np.int64)
    groups[order] = np.cumsum(tiling.costs[order]) // MIXED_BYTES
    return indices[np.argsort(groups[tiling.blocks[indices]], kind="stable")]
