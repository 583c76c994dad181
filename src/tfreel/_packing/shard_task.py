"""Converts and writes one shard. A receipt beside it marks it as finished."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset import index
from tfreel._dataset.manifest import ShardEntry, to_json_bytes
from tfreel._errors import DataError, ImageError, Skip
from tfreel._images.codec import SUSPECT_JPEG
from tfreel._images.convert import convert_array
from tfreel._packing.boxes import BadBox
from tfreel._packing.encoder import Encoder, ItemEncoder
from tfreel._packing.layouts import FOLD, ImageShape, field_key
from tfreel._packing.splitting import Numbers
from tfreel._sources.arrays import ArraySource
from tfreel._sources.items import Item
from tfreel._storage import Location, cache
from tfreel._writing.shard_writer import ShardWriter
from tfreel._writing.values import encode_record


class Numbered(NamedTuple):
    item: Item
    serial: int
    fold: int | None


def _few_of(forms: set[ImageShape]) -> set[ImageShape]:
    """Two sizes of each kind of image, which already tell that the sizes vary."""
    kinds: dict[tuple[str, int], list[ImageShape]] = {}
    for form in sorted(forms):
        kinds.setdefault((form.dtype, form.channels), []).append(form)
    return {form for sizes in kinds.values() for form in sizes[:2]}


@dataclass
class PackStats:
    """What happened to some items."""

    skipped: list[Skip] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # an item for each change
    forms: set[ImageShape] = field(default_factory=set)
    boxes_given: int = 0
    suspects: list[str] = field(default_factory=list)  # written, though probably damaged

    def add(self, other: "PackStats") -> None:
        self.skipped += other.skipped
        self.classes.update(other.classes)
        self.changes.update(other.changes)
        self.examples = other.examples | self.examples
        self.forms = _few_of(self.forms | other.forms)
        self.boxes_given += other.boxes_given
        self.suspects += other.suspects


@dataclass
class Piece:
    """Consecutive records of a shard."""

    tally: PackStats = field(default_factory=PackStats)
    records: list[bytes] = field(default_factory=list)
    seek_points: list[bytes] = field(default_factory=list)
    sizes: list[int] | None = None  # if `records` is one run of many


@dataclass
class Receipt:
    entry: ShardEntry
    tally: PackStats
    has_seek_points: bool

    def save(self, work: Location) -> None:
        tally = vars(self.tally) | {"forms": sorted(self.tally.forms)}
        content = [vars(self.entry), tally, self.has_seek_points]
        (work / f"{self.entry.name}.receipt").write(to_json_bytes(content))

    @classmethod
    def load(cls, work: Location, name: str) -> "Receipt":
        entry, tally, has_seek_points = json.loads((work / f"{name}.receipt").read())
        tally |= {key: Counter(tally[key]) for key in ("classes", "changes")}
        tally |= {
            "skipped": [Skip(*skip) for skip in tally["skipped"]],
            "forms": {ImageShape(*form) for form in tally["forms"]},
        }
        return cls(ShardEntry(**entry), PackStats(**tally), has_seek_points)


def encode_items(encoder: Encoder, items: Iterable[Numbered]) -> Piece:
    piece = Piece()
    tally = piece.tally
    for item, serial, fold in items:
        try:
            encoded = encoder.encode(item, serial)
        except BadBox:
            raise
        except DataError as error:
            reason = str(error) if isinstance(error, ImageError) else f"unreadable record: {error}"
            tally.skipped.append(Skip(item.name, reason))
            continue
        if isinstance(encoded.features, bytes):
            piece.records.append(encoded.features)
        else:
            piece.records.append(
                encode_record(encoded.features | ({} if fold is None else {FOLD: fold}))
            )
        piece.seek_points.append(encoded.seek_points)
        for name in encoded.classes:
            tally.classes[name] += 1
        for change in encoded.changes:
            tally.changes[change] += 1
            tally.examples.setdefault(change, item.name)
        if SUSPECT_JPEG in encoded.changes:
            tally.suspects.append(item.name)
        if encoded.form:
            tally.forms.add(encoded.form)
        tally.boxes_given += encoded.boxes_given
    return piece


def _repeated(values: list[Any], codes: Numbers) -> Any:
    """A column from one feature for each code."""
    if isinstance(values[0], list):
        return np.array([value[0] for value in values], object)[codes].tolist()
    return np.array([np.atleast_1d(value) for value in values])[codes]


def encode_rows(
    encoder: ItemEncoder, source: ArraySource, indices: Numbers, folds: Numbers | None
) -> Piece | None:
    """The same bytes as `encode_items` gives for unchanged rows of one array, many times sooner."""
    part = source.part_of(int(indices.min()))
    rows = indices - part.start
    if (
        rows.max() >= len(part.images)
        or not part.images.dtype.isnative
        or source.label_kind == "target"
        or source.new_labels
    ):
        return None
    first = convert_array(np.asarray(part.images[rows[0]]), encoder.for_images)
    if first.format != "raw" or first.steps or first.shape != part.images.shape[1:]:
        return None
    zeros = np.zeros(len(rows), np.int64)
    columns = {
        key: _repeated([value], zeros)
        for key, value in encoder.image_features(encoder.image_key, first).items()
        if key != encoder.image_key
    }
    pixels = np.ascontiguousarray(
        np.take(part.images, rows, axis=0) if part.images.flags.c_contiguous else part.images[rows]
    )
    columns[encoder.image_key] = pixels.reshape(len(rows), -1).view(np.uint8)
    columns[encoder.layout.filename] = list(
        map(encoder.stored_name, source.names_of(part, rows.tolist()))
    )
    labels, codes = (
        ([None], zeros)
        if part.labels is None
        else np.unique(part.labels[rows], return_inverse=True)
    )
    described = [encoder.label_features(None if label is None else str(label)) for label in labels]
    columns |= {
        key: _repeated([features[key] for features, _ in described], codes)
        for key in described[0][0]
    }
    for key, values in part.fields.items():
        is_text = values.dtype.kind == "U"
        column = (
            [text.encode() for text in values[rows].tolist()]
            if is_text
            else values[rows].reshape(len(rows), -1)
        )
        columns[field_key(encoder.layout, encoder.options, key)] = column
    if folds is not None:
        columns[FOLD] = folds[indices].reshape(-1, 1)
    framed, sizes = _native.encode_columns(columns, len(rows))
    counts = zip(described, np.bincount(codes).tolist(), strict=True)
    tally = PackStats(
        classes=Counter({names[0]: count for (_, names), count in counts if names}),
        forms={ImageShape.of(first)},
    )
    return Piece(tally, [framed], sizes=sizes.tolist())


@dataclass(frozen=True)
class ShardJob:
    """What is the same for every shard."""

    encoder: Encoder
    work: Location
    compression: str | None
    strict: bool

    def write(
        self, name: str, pieces: Iterator[Piece], advance: Callable[[int], None] | None = None
    ) -> Callable[[], Receipt]:
        """Returns the step that remains, which waits for storage: the sync, or the upload."""
        tally = PackStats()
        with contextlib.ExitStack() as stack:
            shard = ShardWriter(stack.enter_context((self.work / name).writing()), self.compression)
            opened: list[Any] = []

            def write_seek_points(data: bytes) -> None:
                if not opened:  # most shards without JPEGs never need this file
                    opened.append(
                        stack.enter_context((self.work / f"{name}.checkpoints").writing())
                    )
                opened[0].write(data)

            seek_points = index.SeekPointWriter(write_seek_points, self.encoder.image_key)
            for piece in pieces:
                if self.strict:
                    check_strictly(piece.tally.skipped, piece.tally.suspects)
                before = shard.records
                for record in piece.records:
                    shard.write(record, piece.sizes)
                for record, made in zip(piece.records, piece.seek_points, strict=False):
                    seek_points.add(made, record[-4:])
                seek_points.skip(len(piece.sizes or ()))
                tally.add(piece.tally)
                if advance:
                    advance(shard.records - before + len(piece.tally.skipped))
            offsets = shard.finish()
            if not seek_points.is_empty:
                seek_points.finish()
            entry = ShardEntry(name, shard.records, shard.size, shard.crc32c)
            receipt = Receipt(entry, tally, not seek_points.is_empty)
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
    complete = job.write(name, (encode_items(job.encoder, [item]) for item in items))
    return complete()
