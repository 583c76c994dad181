"""Checks every checksum, record and image, from the files themselves and never from a cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.catalog import Catalog
from tfreel._dataset.description import described_schema
from tfreel._dataset.record_file import RecordFile
from tfreel._errors import DataError, RecordLocation
from tfreel._images.codec import SUSPECT_JPEG, is_suspect_jpeg
from tfreel._records.example import Features, parse
from tfreel._records.scanner import Block, Gap
from tfreel._report import Line, Part, Report
from tfreel._schema.infer import SAMPLE_BYTES, SAMPLE_RECORDS
from tfreel._schema.pictures import Image, declared_image
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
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
    _has_gaps: bool = False  # damage of the kind that `repair` is for

    def __bool__(self) -> bool:
        return self.ok

    def _parts(self) -> Iterator[Part]:
        verdict = "no faults" if self.ok else count_of(len(self.faults), "fault")
        yield Line(f"{self.name}: {verdict}", "title")
        records, files = count_of(self.records, "record"), count_of(self.files, "file")
        size, images = format_size(self.bytes), count_of(self.images, "image")
        yield Line(f"Checked {records} in {files} ({size}), and decoded {images}.")
        for file, record, offset, problem in self.faults:
            yield Line(
                f"{file if record is None else RecordLocation(file, record, offset)}: {problem}"
            )
        if self._has_gaps:
            yield Line("`tfreel repair DATA DEST` copies out every record with sound checksums.")

    def _add(self, part: "Verification") -> None:
        self.records += part.records
        self.images += part.images
        self.faults += part.faults
        self._has_gaps |= part._has_gaps


def _schema_for(catalog: Catalog, files: list[RecordFile], shape: Shape) -> Schema:
    present = (file for file in files if file.stat or file.location.exists())
    blocks = (found for file in present for found in file.walk() if isinstance(found, Block))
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
    schema: Schema, spatial: Spatial, features: Features, place: RecordLocation
) -> Iterator[str]:
    boxes = schema.read(spatial.boxes or "", features, place)
    height, width = schema.picture_size(features, place) or (np.inf, np.inf)
    limits = np.array([width, height] * 2) + _EDGE_TOLERANCE
    checks = {
        "has no numbers": ~np.isfinite(boxes),
        "is reversed": boxes[:, 2:] < boxes[:, :2],
        "has no area": boxes[:, 2:] == boxes[:, :2],
        "reaches outside the image": (boxes < -_EDGE_TOLERANCE) | (boxes > limits),
    }
    for problem, is_hit in checks.items():
        for i in np.flatnonzero(is_hit.any(axis=1)):
            yield f"box {i + 1} {problem}: {boxes[i].astype(float).round(1).tolist()}"
    for key in spatial.parallel:
        count = 0 if features.get(key) is None else len(features[key])
        must_match = key not in spatial.immovable and (
            count or key == schema.roles.get("box_labels")
        )
        if must_match and count != len(boxes):
            yield f"{key!r} has {count} entries for {len(boxes)} boxes"


def _holds_suspect_jpeg(feature: object) -> bool:
    return isinstance(feature, list) and any(map(is_suspect_jpeg, feature))


def _whole_file_problem(file: RecordFile, found: Verification) -> str | None:
    size = file.known_stat().size
    if file.records not in (None, found.records):
        sound = count_of(found.records, "sound record")
        return f"it has {sound}, and the dataset's description lists {file.records:,}"
    if file.size not in (None, size) and not found.faults:
        return f"it has {size:,} bytes, and the manifest lists {file.size:,}"
    if not found.records and not found.faults and file.records is None:
        return "it is empty: no records were written, or the copy failed"
    return None


class _Checker:
    def __init__(self, schema: Schema, decodes: bool, is_declared: bool) -> None:
        self._schema = schema
        self._spatial = spatial = Spatial.of(schema, list(schema))
        self._pictures = [*spatial.pictures, *spatial.lists, *spatial.instances]
        # A manifest promises every field; inference only guesses at them.
        keys = list(schema) if is_declared else [*self._pictures, *filter(None, [spatial.boxes])]
        self._keys = keys if decodes else []

    def _check_record(
        self, features: Features, place: RecordLocation, result: Verification
    ) -> None:
        where = self._schema.describe(features, place)
        problems: list[str] = []
        for key in self._keys:
            try:
                if key == self._spatial.boxes:
                    problems += _box_problems(self._schema, self._spatial, features, place)
                    continue
                is_instances = key in self._schema.instance_keys
                value = (self._schema.held if is_instances else self._schema.read)(
                    key, features, place
                )
                if value is not None and key in self._pictures:
                    result.images += len(value) if isinstance(value, list) else 1
                    if _holds_suspect_jpeg(features.get(key)):
                        problems.append(f"field {key!r}: {SUSPECT_JPEG}")
            except DataError as error:
                problem = str(error).removeprefix(f"{where}, ")
                problems.append(problem.partition(" `tfreel verify`")[0])
        source = where.removeprefix(str(place))
        for problem in dict.fromkeys(problems):
            result.faults.append(Fault(*place, f"{source} {problem}".strip()))

    def check(self, name: str, found: Block | Gap) -> Verification:
        if isinstance(found, Gap):
            if found.is_foreign:
                return Verification(name, faults=[Fault(name, None, None, found.reason)])
            size = found.end - found.start
            problem = found.reason + (f" ({size:,} bytes are lost)" if size else "")
            fault = Fault(name, found.record, found.start, problem)
            return Verification(name, faults=[fault], _has_gaps=True)
        result = Verification(name, records=found.records)
        if self._schema.payload == "other":
            return result
        for i in _native.find_malformed(found.data, found.offsets):
            place = RecordLocation(
                name, found.first_record + i, found.start + int(found.offsets[i])
            )
            result.faults.append(Fault(*place, "its checksums are right, but it is not an Example"))
        if self._keys:
            for number, (offset, payload) in enumerate(found.payloads(), found.first_record):
                if (features := parse(payload)) is not None:
                    self._check_record(features, RecordLocation(name, number, offset), result)
        return result

    def check_file(self, file: RecordFile, threads: int) -> Verification:
        result, check = Verification(file.name), partial(self.check, file.name)
        problem: str | None = "it is missing, though the dataset's description lists it"
        if file.stat or file.location.exists():
            found = file.walk()
            for part in ordered_map(check, found, threads) if threads > 1 else map(check, found):
                result._add(part)
            problem = _whole_file_problem(file, result)
        if problem:
            result.faults.append(Fault(file.name, None, None, problem))
        return result


def verify(
    data: Opened,
    split: str | None = None,
    shape: Shape = None,
    *,
    decode: bool = True,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Verification:
    """Checks every checksum, record, image and box, and lists all faults.

    Args:
        data: TFRecords: a file, several files, a pattern, a folder, a URL or an open dataset.
        split: Only this split.
        shape: Describes raw pixels.
        decode: False checks only checksums, parsing and counts.
        threads: The default is every CPU that the process may use.
        progress: Is called with the number of files done, and their total.
    """
    catalog, workers = catalog_of(data), thread_count(threads)
    files = [file for name in catalog.split_names(split) for file in catalog.record_files(name)]
    checker = _Checker(_schema_for(catalog, files, shape), decode, catalog.manifest is not None)
    result = Verification(catalog.name, files=len(files))
    # Many files are checked side by side; few are checked in turn, each on all threads.
    if len(files) >= (4 if decode else 1) * workers:
        checks = ordered_map(lambda file: checker.check_file(file, 1), files, workers)
    else:
        checks = (checker.check_file(file, workers) for file in files)
    for done, part in enumerate(checks, 1):
        result._add(part)
        if progress:
            progress(done, len(files))
    result.bytes = sum(file.stat.size for file in files if file.stat)
    result.ok = not result.faults
    return result
