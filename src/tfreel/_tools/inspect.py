"""Says what some data holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import Labels, label_key
from tfreel._dataset.preview import shape_candidates
from tfreel._errors import DataError
from tfreel._images.shapes import Guess
from tfreel._report import Line, Part, Report, Table, shortened
from tfreel._schema.kinds import Field, Sequence
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._text import count_of, format_size
from tfreel._tools.opening import Opened, Shape, joined, open_splits
from tfreel._tools.snippet import tensorflow_code
from tfreel._tools.statistics import ordered_warning, picture_facts, pixel_counts, sampled_records

_EXAMINED_IMAGES, _EXAMINED_MASKS = 2000, 1000


def _traits(kind: Field) -> Iterator[str]:
    if isinstance(kind, Sequence):
        yield f"list of {describe_field(kind.item)}" if kind.item else "several kinds, as stored"
    elif isinstance(kind, Image):
        yield from (type(kind).__name__.lower(), str(kind.encoding))
        yield "x".join(map(str, kind.shape or ())) or count_of(kind.channels or 1, "channel")
        if kind.dtype != "uint8":
            yield kind.dtype
        if vector := getattr(kind, "vector", None):
            yield f"vectors in {vector}"
        if kind.layout == "chw":
            yield "planar"
    elif isinstance(kind, Label):
        yield "labels" if kind.multiple else "label"
        if kind.dtype != "int64":
            yield "stored as text" if kind.dtype == "str" else f"stored as raw {kind.dtype}"
    elif isinstance(kind, Array):
        sides = ", ".join("n" if side is None else str(side) for side in kind.shape)
        yield f"{kind.dtype}[{sides}]" if sides else str(kind.dtype)
        if kind.encoding != "values":
            yield str(kind.encoding)
    else:
        yield type(kind).__name__.lower()
    if kind.optional:
        yield "sometimes missing"


def describe_field(kind: Field) -> str:
    return ", ".join(_traits(kind))


@dataclass(repr=False)
class Inspection(Report):
    name: str
    records: int
    payload: str
    splits: dict[str, dict[str, Any]]  # records, shards, bytes, compression and class_counts
    fields: dict[str, str]
    roles: dict[str, str]
    classes: list[str] | None
    images: dict[str, Any] | None
    shape_candidates: list[dict[str, Any]]  # best first
    tensorflow_code: str
    warnings: list[str] = field(default_factory=list)

    def _class_parts(self) -> Iterator[Part]:
        counts = {name: split["class_counts"] for name, split in self.splits.items()}
        seen = {name for own in counts.values() for name in own}
        if not seen:
            return
        named = [(n, name) for n, name in enumerate(self.classes or []) if name in seen]
        numbers = [number for number, _ in named]
        if "unlabelled" in seen - set(self.classes or []):
            named.append((-1, "unlabelled"))
        rows = [[name, n, *(own.get(name, 0) for own in counts.values())] for n, name in named]
        counts_objects = "box_labels" in self.roles and "label" not in self.roles
        yield shortened(
            ["objects of class" if counts_objects else "class", "label", *counts], rows, 25
        )
        if numbers:
            classes = count_of(len(numbers), "class", "classes")
            yield Line(f"{classes}, with labels from {numbers[0]} to {numbers[-1]}.")

    def _mask_parts(self) -> Iterator[Part]:
        masks = {name: split["masks"] for name, split in self.splits.items() if "masks" in split}
        values = sorted({value for own in masks.values() for value in own["pixels"]}, key=float)
        names = {str(number): name for number, name in enumerate(self.classes or ())}
        names = {} if self.roles.keys() & {"label", "box_labels"} else names

        def share(own: dict[str, Any], value: str) -> str:
            count = own["pixels"].get(value, 0)
            return f"{count:,} ({count / max(sum(own['pixels'].values()), 1):.1%})"

        rows = [[names.get(v, ""), v, *(share(own, v) for own in masks.values())] for v in values]
        if rows:
            yield shortened(["pixels of class", "value", *masks], rows, 25)
        if (examined := sum(own["examined"] for own in masks.values())) < self.records and rows:
            yield Line(f"Those are the pixels of {count_of(examined, 'mask')}.")

    def _image_parts(self) -> Iterator[Part]:
        if images := self.images:
            formats = ", ".join(f"{count:,} {name}" for name, count in images["formats"].items())
            is_sample = images["examined"] < self.records
            scope = f" (a sample of {images['examined']:,})" if is_sample else ""
            yield Line(f"Images{scope}: {formats}.")
            if len(sizes := list(images["common_sizes"])) == 1:
                yield Line(f"{'All of these' if is_sample else 'All'} are {sizes[0]}.")
            elif sizes:
                spread = "{least} to {most} (median {median})".format_map
                yield Line(f"Heights {spread(images['height'])}; widths {spread(images['width'])}.")
        if self.shape_candidates:
            key = self.roles["image"]
            yield Line(f"{key!r} seems to hold pixels with no stored shape. These fit, best first:")
            rows = [
                [c["option"], c["field"], f"{c['roughness']:.2f}"] for c in self.shape_candidates
            ]
            yield Table(["option", "in Python", "roughness"], rows)

    def _parts(self) -> Iterator[Part]:
        kind = "not Examples" if self.payload == "other" else self.payload
        yield Line(f"{self.name}: {count_of(self.records, 'record')} ({kind})", "title")
        splits = [
            [name, s["records"], s["shards"], format_size(s["bytes"]), s["compression"]]
            for name, s in self.splits.items()
        ]
        yield Table(["split", "records", "shards", "size", "compression"], splits)
        roles = {key: role for role, key in self.roles.items()}
        fields = [[key, text, roles.get(key, "")] for key, text in self.fields.items()]
        yield shortened(["field", "kind", "role"], fields, 60)
        yield from self._class_parts()
        yield from self._mask_parts()
        yield from self._image_parts()
        yield from (Line(warning, "warning") for warning in self.warnings)
        with_guess = ", with the best shape" if self.shape_candidates else ""
        yield Line(f"To read it in TensorFlow{with_guess}", "title")
        yield Line(self.tensorflow_code, "code")


def shape_option(image: Image) -> str:
    """What `--shape` takes to mean this field."""
    extras = [value for value in (image.layout, image.dtype) if value not in ("hwc", "uint8")]
    return ",".join(map(str, [*(image.shape or ()), *extras]))


def guess_warning(image: Image) -> str:
    return (
        f"No shape is stored, so it was guessed: --shape {shape_option(image)}. "
        "`tfreel inspect` lists others that fit."
    )


def _candidate(image: Image, guess: Guess) -> dict[str, Any]:
    field = Image(image.shape, layout=image.layout, dtype=image.dtype)
    return guess._asdict() | {"option": f"--shape {shape_option(image)}", "field": repr(field)}


def _summarise_sizes(facts: dict[str, Any]) -> dict[str, Any]:
    sizes = facts.pop("sizes")
    for side, values in zip(("height", "width"), np.array(sizes).T, strict=False):
        least, most, median = map(int, np.percentile(values, [0, 100, 50]))
        facts[side] = {"least": least, "most": most, "median": median}
    return facts | {"common_sizes": dict(Counter(f"{h}x{w}" for h, w in sizes).most_common(10))}


def class_counts(split: str, data: Dataset, warnings: list[str]) -> dict[str, int]:
    """Adds to `warnings` what the labels show."""
    label = data.schema.get(label_key(data.schema) or "")
    if not isinstance(label, Label):
        return {}
    manifest = reader_of(data).catalog.manifest
    entry = manifest.splits.get(split) if manifest else None
    # The manifest spares a pass over the data, unless the order has to be judged.
    if (
        manifest
        and entry
        and entry.class_counts
        and entry.records == len(data)
        and not reader_of(data).shards.overlay
        and (manifest.options.get("shuffle") or reader_of(data).shards.files[0].is_remote)
    ):
        unlabelled = 0 if label.multiple else len(data) - sum(entry.class_counts.values())
        return entry.class_counts | ({"unlabelled": unlabelled} if unlabelled else {})
    labels = Labels.read(data)
    if labels.are_ordered:
        warnings.append(ordered_warning(split))
    if not label.multiple and (lacking := len(data) - len(labels.numbers)):
        warnings.append(
            f"{split} has {count_of(lacking, 'record')} with no readable label. "
            "`tfreel verify` finds damage."
        )
    return labels.counts(data.classes)


def _summarise_split(name: str, part: Dataset, warnings: list[str]) -> dict[str, Any]:
    files = reader_of(part).catalog.splits.get(name, reader_of(part).shards.files)
    # Each URL would cost a request.
    asked = [file for file in files if not file.is_remote] or files[:1]
    return {
        "records": len(part),
        "shards": len(files),
        "bytes": sum(file.stored_size for file in files),
        "compression": "/".join(sorted({file.compression for file in asked})),
        "class_counts": class_counts(name, part, warnings),
    } | ({"masks": masks} if (masks := pixel_counts(part, _EXAMINED_MASKS)) else {})


def _feature_lists(data: Dataset) -> set[str]:
    records = sampled_records(data, 64) if data.schema.payload == "SequenceExample" else ()
    return {key for features, _ in records for key in features if isinstance(features[key], tuple)}


def inspect(data: Opened, split: str | None = None, shape: Shape = None) -> Inspection:
    """Reports splits, counts, fields, classes and sizes, with code to read the data in TensorFlow.

    Args:
        data: Whatever `tfreel.open` takes, or gives.
        split: Only this split.
        shape: Describes raw pixels.
    """
    splits = open_splits(data, split, shape)
    whole = joined(splits)
    catalog = reader_of(whole).catalog
    if not len(whole):
        raise DataError(f"{catalog.name} holds no records.")
    warnings = [f"The split {n} is described, but its shards are not here." for n in catalog.absent]
    schema, candidates = whole.schema, shape_candidates(reader_of(whole))
    guessed = schema.with_field(schema.roles["image"], candidates[0][0]) if candidates else schema
    facts = picture_facts(whole, schema, _EXAMINED_IMAGES, warnings)
    first = next(part for part in splits.values() if len(part))
    return Inspection(
        name=catalog.name,
        records=len(whole),
        payload=schema.payload,
        splits={name: _summarise_split(name, part, warnings) for name, part in splits.items()},
        fields={key: describe_field(kind) for key, kind in schema.items()},
        roles=schema.roles,
        classes=whole.classes,
        images=facts and _summarise_sizes(facts),
        shape_candidates=[_candidate(*candidate) for candidate in candidates],
        tensorflow_code=tensorflow_code(first, guessed, _feature_lists(whole)),
        warnings=warnings,
    )
