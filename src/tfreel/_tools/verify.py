"""Checks every checksum, record and image, from the files themselves and never from a cache."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.catalog import Catalog
from tfreel._dataset.description import described_schema
from tfreel._dataset.shard import ShardFile
from tfreel._errors import DataError, Place
from tfreel._records.example import Features, parse
from tfreel._records.walk import Block, Gap, Walk
from tfreel._report import Line, Part, Report
from tfreel._schema.infer import SAMPLE_BYTES, SAMPLE_RECORDS
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Image, declared_image
from tfreel._text import count_of, format_size
from tfreel._threads import ordered_map, thread_count
from tfreel._tools.opening import Opened, Shape, catalog_of

_EDGE_TOLERANCE = 0.01  # pixels


class Fault(NamedTuple):
    file: str
    record: int | None
    offset: int | None
    problem: str


@dataclass(repr=False)
class Verification(Report):
    """True if there is no fault."""

    name: str
    ok: bool = True
    files: int = 0
    records: int = 0  # with sound checksums
    bytes: int = 0
    images: int = 0  # that were decoded
    faults: list[Fault] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.ok

    def _parts(self) -> Iterator[Part]:
        verdict = "no faults" if self.ok else count_of(len(self.faults), "fault")
        yield Line(f"{self.name}: {verdict}", "title")
        checked = f"{count_of(self.records, 'record')} in {count_of(self.files, 'file')} ({format_size(self.bytes)})"
        yield Line(f"Checked {checked}, and decoded {count_of(self.images, 'image')}.")
        for fault in self.faults:
            where = (
                fault.file
                if fault.record is None
                else Place(fault.file, fault.record, fault.offset)
            )
            yield Line(f"{where}: {fault.problem}")
        if not self.ok:
            yield Line(
                "`tfreel repair DATA DEST` copies out every record whose checksums are sound."
            )


def _walk(file: ShardFile) -> Iterator[Block | Gap]:
    with file.location.open(file.known_stat()) as opened:
        yield from Walk(opened, file.known_stat().size)


def _schema_for(catalog: Catalog, files: list[ShardFile], shape: Shape) -> Schema:
    present = (file for file in files if file.stat or file.location.exists())
    blocks = (found for file in present for found in _walk(file) if isinstance(found, Block))
    payloads, size = [], 0
    for _, payload in (pair for block in blocks for pair in block.payloads()):
        payloads.append(payload)
        size += len(payload)
        if len(payloads) == SAMPLE_RECORDS or size > SAMPLE_BYTES:
            break
    schema = described_schema(catalog, declared_image(shape), payloads)
    for key in () if catalog.manifest else schema.keys_of(Image):
        # A colour picture after many grey ones is no fault.
        if isinstance(image := schema[key], Image) and image.encoding == "encoded":
            schema = schema.with_field(key, replace(image, shape=None, channels=3))
    return schema


def _box_problems(
    schema: Schema, spatial: Spatial, features: Features, place: Place
) -> Iterator[str]:
    boxes = schema.read(spatial.boxes or "", features, place)
    height, width = schema.picture_size(features, place) or (np.inf, np.inf)
    checks = {
        "has no numbers": ~np.isfinite(boxes).all(axis=1),
        "is reversed": (boxes[:, 2:] < boxes[:, :2]).any(axis=1),
        "has no area": (boxes[:, 2:] == boxes[:, :2]).any(axis=1),
        "reaches outside the image": (
            (boxes < -_EDGE_TOLERANCE) | (boxes > np.array([width, height] * 2) + _EDGE_TOLERANCE)
        ).any(axis=1),
    }
    for problem, is_hit in checks.items():
        yield from (
            f"box {i + 1} {problem}: {boxes[i].astype(float).round(1).tolist()}"
            for i in np.flatnonzero(is_hit)
        )
    for key in spatial.parallel:
        count = 0 if features.get(key) is None else len(features[key])
        if (
            count != len(boxes)
            and (count or key == schema.roles.get("box_labels"))
            and key not in spatial.immovable
        ):
            yield f"{key!r} has {count} entries for {len(boxes)} boxes"


@dataclass
class _Checker:
    schema: Schema
    decodes: bool
    is_declared: bool  # a manifest promises every field; inference only guesses at them

    def __post_init__(self) -> None:
        self.spatial = spatial = Spatial.of(self.schema, list(self.schema))
        self.pictures = [*spatial.images, *spatial.masks, *spatial.frames, *spatial.instances]
        self.keys = (
            [k for k in self.schema if k != spatial.boxes] if self.is_declared else self.pictures
        )

    def _problems(self, features: Features, place: Place) -> Iterator[str]:
        prefix = self.schema.describe(features, place)
        name = prefix.removeprefix(str(place)).strip()
        for key in (*self.keys, self.spatial.boxes):
            try:
                if key is not None and key != self.spatial.boxes:
                    self.schema.read(key, features, place)
                elif key is not None:
                    yield from (
                        f"{name} {p}".strip()
                        for p in _box_problems(self.schema, self.spatial, features, place)
                    )
            except DataError as error:
                problem = str(error).removeprefix(f"{prefix}, ").partition(" `tfreel verify`")[0]
                yield f"{name} {problem}".strip()

    def check(self, name: str, found: Block | Gap) -> tuple[int, list[Fault]]:
        if isinstance(found, Gap):
            if found.is_foreign:
                return 0, [Fault(name, None, None, found.reason)]
            lost = f" ({found.end - found.start:,} bytes are lost)" * (found.end > found.start)
            return 0, [Fault(name, found.record, found.start, found.reason + lost)]
        if self.schema.payload == "other":
            return found.records, []
        faults = [
            Fault(
                name,
                found.first_record + i,
                found.start + int(found.offsets[i]),
                "its checksums are right, but it is not an Example",
            )
            for i in _native.find_malformed(found.data, found.offsets)
        ]
        if self.decodes and (self.keys or self.spatial.boxes):
            for number, (offset, payload) in enumerate(found.payloads(), found.first_record):
                if (features := parse(payload)) is not None:
                    problems = dict.fromkeys(self._problems(features, Place(name, number, offset)))
                    faults += [Fault(name, number, offset, problem) for problem in problems]
        return found.records, faults

    def check_file(self, file: ShardFile, threads: int) -> tuple[int, list[Fault]]:
        if not (file.stat or file.location.exists()):
            return 0, [
                Fault(
                    file.name,
                    None,
                    None,
                    "it is missing, though the dataset's description lists it",
                )
            ]
        records, faults = 0, []

        def check(found: Block | Gap) -> tuple[int, list[Fault]]:
            return self.check(file.name, found)

        for count, found in (
            ordered_map(check, _walk(file), threads) if threads > 1 else map(check, _walk(file))
        ):
            records += count
            faults += found
        whole = None
        if file.records not in (None, records):
            whole = f"it has {count_of(records, 'sound record')}, and the dataset's description lists {file.records:,}"
        elif file.size not in (None, file.known_stat().size) and not faults:
            whole = f"it has {file.known_stat().size:,} bytes, and the manifest lists {file.size:,}"
        elif not records and not faults and file.records is None:
            whole = "it is empty: no records were written, or the copy failed"
        return records, faults + [Fault(file.name, None, None, whole or "")] * bool(whole)


def verify(
    data: Opened,
    split: str | None = None,
    shape: Shape = None,
    *,
    decode: bool = True,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Verification:
    """Lists every fault. Without `decode`, only checksums, parsing and counts are checked."""
    catalog, workers = catalog_of(data), thread_count(threads)
    files = [file for name in catalog.split_names(split) for file in catalog.splits[name]]
    checker = _Checker(_schema_for(catalog, files, shape), decode, catalog.manifest is not None)
    result = Verification(catalog.name, files=len(files))
    # Many files are checked side by side; few are checked in turn, each on all threads.
    is_many = len(files) >= (4 if decode else 1) * workers
    checks = (
        ordered_map(lambda file: checker.check_file(file, 1), files, workers)
        if is_many
        else (checker.check_file(file, workers) for file in files)
    )
    for done, (records, faults) in zip(itertools.count(1), checks, strict=False):
        result.records += records
        result.faults += faults
        if progress:
            progress(done, len(files))
    result.bytes = sum(file.stat.size for file in files if file.stat)
    result.images = result.records * len(checker.spatial.images + checker.spatial.masks) * decode
    result.ok = not result.faults
    return result
