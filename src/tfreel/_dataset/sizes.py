"""The height and width of every image, with none decoded."""

import contextlib

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.columns import as_rows
from tfreel._dataset.reader import RecordReader
from tfreel._errors import DataError
from tfreel._records.scanner import HEADER_SIZE, fault_of
from tfreel._schema.schema import SIZE_KEYS
from tfreel._storage import cache
from tfreel._threads import ordered_map

Sizes = NDArray[np.int32]


def _measure(reader: RecordReader, shard: int) -> Sizes:
    """From the images' headers: other people's size features are often wrong."""
    shards, schema = reader.shards, reader.description.schema
    stated = next((keys for keys in SIZE_KEYS if keys[0] in schema), SIZE_KEYS[0])
    sizes, was_attached = (
        np.zeros((shards.counts[shard], 2), np.int32),
        shards.table.is_attached(shard),
    )
    if not (was_attached or shards.outline(int(shards.starts[shard]), stated)):
        shards.attach(shard)
    for record, row in enumerate(range(*shards.starts[shard : shard + 2])):
        with contextlib.suppress(DataError):  # it is reported where an epoch meets it
            place = shards.place(row)
            if outline := shards.outline(row, stated):
                sizes[record] = [schema.parse(outline, place)[key][0] for key in stated]
            else:
                features = schema.parse(shards.payload(row)[0], place)
                sizes[record] = schema.picture_size(features, place) or 0
    if not was_attached and shards.files[shard].is_cached:
        shards.detach(shard)  # an open file would keep its space after eviction
    return sizes


def _of_shard(reader: RecordReader, shard: int) -> Sizes:
    schema = reader.description.schema
    key = cache.key_of(reader.shards.files[shard].cache_key, repr(schema.get("image")))
    if path := cache.find("sizes", key):
        with contextlib.suppress(OSError):
            if not fault_of(framed := path.read_bytes()):
                return np.frombuffer(framed[HEADER_SIZE:-4], np.int32).reshape(-1, 2)
    sizes = _measure(reader, shard)
    cache.keep("sizes", key, _native.frame(sizes.tobytes()))
    return sizes


def image_sizes(reader: RecordReader) -> Sizes:
    """By index. An unreadable record has zeros."""
    shards, rows = reader.shards, as_rows(reader.rows)
    sizes, used = np.zeros((len(shards), 2), np.int32), shards.table.shards_of(rows)
    for shard, own in zip(used, ordered_map(lambda n: _of_shard(reader, n), used, 4), strict=True):
        sizes[shards.starts[shard] : shards.starts[shard + 1]] = own
    return sizes[rows]
