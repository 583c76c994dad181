"""Loose files, a tar or a Parquet file as a shard, whose records are made as `pack` would make
them.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL

import tfreel
from tfreel import _native
from tfreel._dataset.index import Offsets
from tfreel._dataset.shard import Entry, Shard
from tfreel._errors import DataError, ImageError, RecordLocation
from tfreel._images.keep import upright_frame
from tfreel._in_place import link_file
from tfreel._in_place.kept import Kept
from tfreel._in_place.listing import Listing
from tfreel._packing.splitting import Numbers
from tfreel._records.example import encode_record
from tfreel._records.scanner import HEADER_SIZE, OVERHEAD, fault_of
from tfreel._schema.describing import AXES
from tfreel._sources.containers import Container
from tfreel._sources.items import Item
from tfreel._sources.refs import Slice, container_of, local_place, read_ref
from tfreel._storage import Location, cache
from tfreel._storage.ranges import Spread, read_parts

_HEAD_SIZE = 1 << 17
_ESTIMATE_ROOM = 3  # times the size that a footer lets one expect


def _upright_size(ref: Any) -> tuple[int, int]:
    """From the file's header."""
    if isinstance(ref, np.ndarray):
        return ref.shape[0], ref.shape[1]
    try:
        head = read_ref(Slice(ref, 0, _HEAD_SIZE) if isinstance(ref, str) else ref)
        return upright_frame(head)[0]
    except ImageError:  # the header may be longer
        return upright_frame(read_ref(ref))[0]


@dataclass(kw_only=True)
class SourceShard(Shard):
    location: Location
    records: int | None
    size: int
    version: str
    lister: Callable[[], tuple[Listing, Numbers]]  # gives the items of its records when first asked
    identity: str
    first: int = 0  # the number of its first record in messages, if it has a listing of its own
    is_remote: bool
    is_far: bool
    is_by_groups: bool
    is_loose: bool = False
    is_made = True

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_links", "_kept", "_listed")
        }

    @cached_property
    def _listed(self) -> tuple[Listing, Numbers]:
        return self.lister()

    @property
    def _listing(self) -> Listing:
        return self._listed[0]

    def forget(self) -> None:
        for name in ("_links", "_kept", "_listed", "_offsets"):
            vars(self).pop(name, None)

    @property
    def stored_size(self) -> int:
        return self.size

    @cached_property
    def extent(self) -> tuple[int, int]:
        return len(self._listed[1]) if self.records is None else self.records, self.stored_size

    @property
    def content_id(self) -> tuple[int, int]:
        return self.stored_size, _native.crc32c(self.identity.encode())

    @cached_property
    def cache_key(self) -> str:
        made_by = tfreel.__version__, PIL.__version__, _native.JPEG_DECODER, link_file.VERSION
        return cache.key_of(self.identity, self.size, self.version, repr(self.location), made_by)

    @cached_property
    def _offsets(self) -> Offsets:
        """Gives each record room in the files that the cache keeps for it."""
        listing, indices = self._listed
        sizes = np.frombuffer(listing.source.summary.sizes, np.int64)[indices].clip(0, 1 << 28)
        room = _ESTIMATE_ROOM if listing.source.kind == "parquet" else 1
        return np.concatenate([[0], np.cumsum(sizes * room + OVERHEAD)]).astype(np.uint64)

    @cached_property
    def _links(self) -> tuple[Path | None, _native.Shard]:
        # A user's function may read the same files in another way next time.
        path = noted = None
        if not self._listing.reads_by_function:
            path = link_file.create("links", self.cache_key, 16 * self.extent[0], self.name)
        if self._listing.drafts.takes_files:
            size = _native.Shard.noted_size(int(self._offsets[-1]))
            noted = link_file.create("noted", self.cache_key, size, self.name)
        return path, _native.Shard.of_links(
            os.fsencode(path or ""), self._offsets, os.fsencode(noted or "")
        )

    @cached_property
    def _kept(self) -> Kept:
        return Kept(self.cache_key, self._offsets, self.name)

    def load(self, *, preload: bool) -> _native.Shard:
        return self._links[1]

    def _item(self, record: int) -> Item:
        listing, indices = self._listed
        return listing.source.item(int(indices[record]))

    def place(self, record: int, offset: int | None) -> RecordLocation:
        is_own = "_listed" not in vars(self) or self.identity.startswith("own")
        return RecordLocation(self.name, record if is_own else int(self._listed[1][record]), None)

    def fetch(self, records: list[int], spread: Spread, *, keeps: bool) -> dict[int, bytes]:
        """Returns their images. One that cannot be read is left to fail with its record."""
        refs = {record: self._item(record).image for record in records}
        if not self._listing.drafts.takes_files:
            return {}
        container = container_of(refs[records[0]])
        is_ranged = all(isinstance(ref, Slice) and ref.path == container for ref in refs.values())
        is_ranged = is_ranged and bool(
            container and not container.path_at_hand() and container.takes_ranges
        )
        kept = (
            self._kept if keeps and (is_ranged or isinstance(refs[records[0]], Location)) else None
        )
        found = kept.get(records) if kept else {}
        due = [record for record in records if record not in found]
        if is_ranged and isinstance(container, Container) and due:
            try:
                new = read_parts(container.location.read, [refs[n][1:] for n in due], spread)
            finally:
                container.check_unchanged()
        else:
            new = list(
                (spread if self.is_remote else map)(_read_or_nothing, [refs[n] for n in due])
            )
        fetched = {record: data for record, data in zip(due, new, strict=True) if data}
        kept.put(fetched) if kept else None
        return found | fetched

    def supply(
        self, job: _native.Job, slot: int, record: int, keys: tuple[str, ...], fetched: bytes | None
    ) -> None:
        listing, indices = self._listed
        listing.drafts.supply(job, slot, int(indices[record]), keys, fetched)

    def make(self, record: int, fetched: bytes | None = None) -> tuple[bytes, bytes]:
        path, shard = self._links
        if (found := shard.read_link(record)) and not fault_of(found[0]):
            return found
        item, listing = self._item(record), self._listing
        try:
            watched = link_file.Watched.of(item)
            image = fetched or (item.image if listing.reads_by_function else read_ref(item.image))
            made = listing.recipe.record(
                item._replace(image=image), self.first + int(self._listed[1][record]) + 1
            )
            framed, seek_points = made.encoded()
            place = local_place(item.image)
        except DataError as error:
            raise DataError(
                f"{self.place(record, None)} ({item.name}): {str(error).rstrip('.')}. Mend or "
                "remove the file."
            ) from None
        if path:
            kept = image if isinstance(image, bytes) else b""
            link_file.note(path, record, framed, seek_points, kept, place, watched)
        return framed, seek_points

    def entries(self) -> Iterator[Entry]:
        for record, index in enumerate(self._listed[1].tolist()):
            try:
                yield (
                    self._listing.recipe.record(self._item(record), index + 1).encoded()[0],
                    self.place(record, None),
                )
            except DataError as error:
                yield self.place(record, None).corrupt(str(error).rstrip("."))
        self.forget()

    def outline(self, record: int, keys: Sequence[str]) -> bytes | None:
        recipe, item = self._listing.recipe, self._item(record)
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
            if self._listing.reads_by_function:
                return None
            try:
                size = _upright_size(item.image)
            except ImageError:
                return None  # the whole record gives the message
            features |= {key: size[axis] for key, axis in sides.items()}
        return encode_record({k: v for k, v in features.items() if v is not None})[HEADER_SIZE:-4]


def _read_or_nothing(ref: Any) -> bytes:
    try:
        return read_ref(ref)
    except ImageError:
        return b""
