"""One split of a source, whose records are made as `pack` would make them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import PIL

import tfreel
from tfreel import _native
from tfreel._dataset.shard import MadeShard
from tfreel._errors import DataError, ImageError, RecordLocation, UsageError
from tfreel._images.keep import upright_frame
from tfreel._in_place import link_file
from tfreel._in_place.listing import Listing
from tfreel._packing.splitting import Numbers
from tfreel._records.example import encode_record
from tfreel._records.scanner import HEADER_SIZE, fault_of
from tfreel._schema.describing import AXES
from tfreel._sources.items import Item
from tfreel._sources.refs import Slice, read_ref
from tfreel._storage import cache

_HEAD_SIZE = 1 << 17


def _upright_size(ref: Any) -> tuple[int, int]:
    """From the file's header."""
    if isinstance(ref, np.ndarray):
        return ref.shape[0], ref.shape[1]
    try:
        return upright_frame(read_ref(Slice(ref, 0, _HEAD_SIZE) if isinstance(ref, str) else ref))[
            0
        ]
    except ImageError:  # the header may be longer
        return upright_frame(read_ref(ref))[0]


@dataclass(kw_only=True)
class SourceShard(MadeShard):
    listing: Listing
    indices: Numbers  # of the source's items
    split: str

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_links"}

    @property
    def is_local(self) -> bool:
        return True  # so nothing is fetched ahead

    @cached_property
    def extent(self) -> tuple[int, int]:
        return len(self.indices), self.stored_size

    @property
    def content_id(self) -> tuple[int, int]:
        return self.stored_size, _native.crc32c(f"{self.listing.identity} {self.split}".encode())

    @cached_property
    def cache_key(self) -> str:
        made_by = tfreel.__version__, PIL.__version__, _native.JPEG_DECODER
        return cache.key_of(self.listing.identity, self.split, repr(self.location), made_by)

    @cached_property
    def _links(self) -> tuple[Path | None, _native.Shard]:
        # A user's function may read the same files in another way next time.
        is_lasting = not self.listing.reads_by_function
        path = (
            link_file.create(self.cache_key, len(self.indices), self.name) if is_lasting else None
        )
        return path, _native.Shard.of_links(os.fsencode(path or ""), len(self.indices))

    def load(self, *, preload: bool) -> _native.Shard:
        return self._links[1]

    def seek_point_path(self) -> None:
        return None

    def walk(self, **_: bool) -> NoReturn:
        raise UsageError(f"{self.name} is read in place, and has no TFRecords. Pack it first.")

    def _item(self, record: int) -> Item:
        return self.listing.source.item(int(self.indices[record]))

    def place(self, record: int, offset: int | None) -> RecordLocation:
        return RecordLocation(self.name, int(self.indices[record]), None)

    def _noted(self, record: int) -> tuple[bytes, bytes]:
        path, shard = self._links
        if (found := shard.read_link(record)) and not fault_of(found[0]):
            return found
        item = self._item(record)
        try:
            image = item.image if self.listing.reads_by_function else read_ref(item.image)
            made = self.listing.recipe.record(
                item._replace(image=image), int(self.indices[record]) + 1
            )
            framed, seek_points = made.encoded()
        except DataError as error:
            raise DataError(
                f"{self.place(record, None)} ({item.name}): {str(error).rstrip('.')}. Mend or "
                "remove the file."
            ) from None
        # Scratch files are gone by the next run, and then their records are noted again.
        if path:
            kept = image if isinstance(image, bytes) else b""
            link_file.note(path, record, framed, seek_points, kept, item.image)
        return framed, seek_points

    def framed(self, record: int) -> bytes:
        return self._noted(record)[0]

    def seek_points(self, record: int) -> bytes:
        return self._noted(record)[1]

    def outline(self, record: int, keys: Sequence[str]) -> bytes | None:
        recipe, item = self.listing.recipe, self._item(record)
        sides = {
            key: AXES.index(aspect)
            for key, aspect in recipe.schema.describing.items()
            if aspect in AXES[:2]
        }
        plain = [key for key in keys if key not in sides and key not in recipe.schema.helper_keys]
        if not recipe.plain_keys >= set(plain):
            return None
        features = recipe.features(item, plain)
        if sides.keys() & set(keys):
            if self.listing.reads_by_function:
                return None
            try:
                size = _upright_size(item.image)
            except ImageError:
                return None  # the whole record gives the message
            features |= {key: size[axis] for key, axis in sides.items()}
        return encode_record({k: v for k, v in features.items() if v is not None})[HEADER_SIZE:-4]
