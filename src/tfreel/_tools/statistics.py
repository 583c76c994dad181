"""What inspect, audit and the viewer say alike."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._errors import DataError, RecordLocation
from tfreel._images.masks import count_levels
from tfreel._images.probe import format_of
from tfreel._records.example import Features
from tfreel._schema.kinds import Mismatch
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.schema import Schema
from tfreel._threads import ordered_map

_SAMPLED_BYTES = 256 << 20
_SAMPLED_REMOTE_RECORDS = 32
_CHARTED_BOXES = 3000


def ordered_warning(split: str) -> str:
    return (
        f"The records of {split} are ordered by class. tfreel's loader shuffles them fully, but a "
        "shuffle buffer, as in tf.data or DALI, will not. `tfreel pack` writes a shuffled copy."
    )


def sampled_records(
    data: Dataset, most: int, faults: list[str] | None = None
) -> Iterator[tuple[Features, RecordLocation]]:
    """Evenly spread. Damaged records are left out, and added to `faults`."""
    most = min(most, max(16, _SAMPLED_BYTES // reader_of(data).shards.mean_record_size), len(data))
    is_remote = reader_of(data).shards.files[0].is_remote
    count = min(most, _SAMPLED_REMOTE_RECORDS) if is_remote else most
    indices = np.linspace(0, len(data) - 1, count).round().astype(int).tolist()

    def read(index: int) -> tuple[Features, RecordLocation] | None:
        try:
            return reader_of(data).features(index)
        except DataError as error:
            if faults is not None:
                faults.append(str(error))
            return None

    return filter(None, ordered_map(read, indices, 8) if is_remote else map(read, indices))


def picture_facts(
    data: Dataset, schema: Schema, most: int, warnings: list[str]
) -> dict[str, Any] | None:
    """The formats and sizes of up to `most` images. Damage that it meets goes to `warnings`."""
    key = schema.roles.get("image", "")
    field = schema.get(key)
    if not isinstance(field, Image):
        return None
    formats: Counter[str | None] = Counter()
    sizes = []
    faults: list[str] = []
    for features, place in sampled_records(data, most, faults):
        try:
            if field._is_missing(features.get(key)):
                formats["missing"] += 1
                continue
            sizes.append(schema.picture_size(features, place))
        except (DataError, Mismatch):
            formats["unreadable"] += 1
            continue
        formats[format_of(features[key][0]) if field.encoding == "encoded" else field.encoding] += 1
    if faults:
        formats["damaged"] = len(faults)
        warnings.append(faults[0])
    return {
        "field": key,
        "examined": formats.total(),
        "formats": dict(formats.most_common()),
        "sizes": sizes,
    }


def box_sizes(data: Dataset, most: int) -> dict[str, Any] | None:
    """The height and width of the boxes in up to `most` images, and their count by COCO's bands."""
    if not (key := data.schema.roles.get("boxes")):
        return None
    found = [np.empty((0, 4))]
    for features, place in sampled_records(data, most):
        with contextlib.suppress(DataError):
            found.append(data.schema.read(key, features, place))
    boxes = np.nan_to_num(np.concatenate(found))
    sizes = (boxes[:, :1:-1] - boxes[:, 1::-1]).clip(0, 1 << 20)
    bands = np.bincount(np.digitize(sizes.prod(axis=1), [32**2, 96**2]), minlength=3).tolist()
    return {
        "examined": len(found) - 1,
        "bands": dict(zip(("small", "medium", "large"), bands, strict=True)),
        "sizes": sizes[:: len(sizes) // _CHARTED_BOXES + 1].round().astype(int).tolist(),
    }


def pixel_counts(data: Dataset, most: int) -> dict[str, Any] | None:
    """Counts the pixels of each value in up to `most` masks."""
    if type(data.schema.get("mask")) is not Mask or not len(data):
        return None

    def count(record: tuple[Features, RecordLocation]) -> dict[float, int] | None:
        try:
            mask = data.schema.read(data.schema.key_of("mask"), *record)
        except DataError:
            return None
        if mask is None:
            return None
        is_bytes = mask.dtype == np.uint8
        values, counts = (
            (np.arange(256), count_levels(mask))
            if is_bytes
            else np.unique(mask, return_counts=True)
        )
        return dict(zip(values[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))

    totals, examined = Counter[float](), 0
    for counts in filter(None, ordered_map(count, sampled_records(data, most))):
        totals.update(counts)
        examined += 1
    return {
        "examined": examined,
        "pixels": {f"{value:g}": totals[value] for value in sorted(totals)},
    }
