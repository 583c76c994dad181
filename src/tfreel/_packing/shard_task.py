"""Converts and writes one shard. A receipt beside it marks it as finished."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from tfreel import _native
from tfreel._dataset import index, outlines
from tfreel._dataset.manifest import ShardEntry, to_json_bytes
from tfreel._errors import DataError, Skip
from tfreel._images.codec import SUSPECT_JPEG
from tfreel._packing.encoding import Numbered, PackStats, Piece, encode_items
from tfreel._packing.recipe import Recipe
from tfreel._storage import Location, cache
from tfreel._writing.shard_writer import ShardWriter


@dataclass
class Receipt:
    entry: ShardEntry
    stats: PackStats
    has_seek_points: bool
    has_outlines: bool = False

    def save(self, work: Location) -> None:
        (work / f"{self.entry.name}.receipt").write(to_json_bytes(msgspec.to_builtins(self)))

    @classmethod
    def load(cls, work: Location, name: str) -> "Receipt":
        return msgspec.convert(json.loads((work / f"{name}.receipt").read()), cls)


@dataclass(frozen=True)
class ShardJob:
    """What is the same for every shard."""

    recipe: Recipe
    work: Location
    compression: str | None
    strict: bool

    def write(
        self, name: str, pieces: Iterator[Piece], advance: Callable[[int], None] | None = None
    ) -> Callable[[], Receipt]:
        """Returns the step that remains, which waits for storage: the sync, or the upload."""
        stats = PackStats()
        with contextlib.ExitStack() as stack:
            shard = ShardWriter(stack.enter_context((self.work / name).writing()), self.compression)
            opened: list[Any] = []
            small = None

            def write_seek_points(data: bytes) -> None:
                if not opened:  # most shards without JPEGs never need this file
                    opened.append(
                        stack.enter_context((self.work / f"{name}.checkpoints").writing())
                    )
                opened[0].write(data)

            seek_points = index.SeekPointWriter(
                write_seek_points, self.recipe.schema.roles.get("image", "")
            )
            for piece in pieces:
                if self.strict:
                    check_strictly(piece.stats.skipped, piece.stats.suspects)
                before = shard.records
                for record in piece.records:
                    shard.write(record, piece.sizes)
                for record, made in zip(piece.records, piece.seek_points, strict=False):
                    seek_points.add(made, record[-4:])
                # Small records are as cheap to fetch as their outlines would be.
                is_large = shard.size > outlines.SMALLEST_RECORD * shard.records
                if not (before or small or piece.sizes) and is_large and piece.records:
                    small = stack.enter_context((self.work / f"{name}.outlines").writing())
                if small and piece.sizes:
                    small.write(_native.frame(b"") * len(piece.sizes))
                elif small:
                    small.writelines(map(outlines.outline_of, piece.records))
                seek_points.skip(len(piece.sizes or ()))
                stats.add(piece.stats)
                if advance:
                    advance(shard.records - before + len(piece.stats.skipped))
            offsets = shard.finish()
            if not seek_points.is_empty:
                seek_points.finish()
            entry = ShardEntry(name, shard.records, shard.size, shard.crc32c)
            if small:
                small.write(outlines.trailer(cache.key_of(entry.bytes, entry.crc32c)))
            receipt = Receipt(entry, stats, not seek_points.is_empty, bool(small))
            return partial(self._complete, stack.pop_all(), receipt, offsets)

    def _complete(
        self, files: contextlib.ExitStack, receipt: Receipt, offsets: index.Offsets
    ) -> Receipt:
        files.close()
        entry = receipt.entry
        identity = cache.key_of(entry.bytes, entry.crc32c)
        (self.work / f"{entry.name}.offsets").write(index.encode_offsets(identity, offsets))
        receipt.save(self.work)
        return receipt


def check_strictly(lost: list[Skip], suspects: list[str]) -> None:
    if lost:
        source, reason = lost[0]
        raise DataError(f"{source}: {reason}. Without --strict it is skipped and reported.")
    if suspects:
        raise DataError(f"{suspects[0]}: {SUSPECT_JPEG}. Without --strict it is packed and named.")


def write_whole_shard(job: ShardJob, task: tuple[str, list[Numbered]]) -> Receipt:
    """What a Ray task does."""
    name, items = task
    complete = job.write(name, (encode_items(job.recipe, [item]) for item in items))
    return complete()
