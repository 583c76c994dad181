"""Says what some data holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.labels import Labels, label_key
from tfreel._dataset.preview import shape_candidates
from tfreel._errors import DataError
from tfreel._report import Line, Part, Report, Table, shortened
from tfreel._schema.kinds import Array, Field, Label, Sequence
from tfreel._schema.spatial_kinds import Image
from tfreel._text import count_of, format_size
from tfreel._tools.opening import Opened, Shape, joined, open_splits
from tfreel._tools.snippet import tensorflow_code
from tfreel._tools.statistics import ordered_warning, picture_facts, sampled_records

_EXAMINED_IMAGES = 2000


def describe_field(kind: Field) -> str:
    text = type(kind).__name__.lower()
    if isinstance(kind, Sequence):
        text = f"list of {describe_field(kind.item)}" if kind.item else "several kinds, as stored"
    elif isinstance(kind, Image):
        size = (
            "x".join(map(str, kind.shape))
            if kind.shape
            else count_of(kind.channels or 1, "channel")
        )
        text += (
            f", {kind.encoding}, {size}"
            + f", {kind.dtype}" * (kind.dtype != "uint8")
            + ", planar" * (kind.layout == "chw")
        )
    elif isinstance(kind, Label):
        text += "s" * kind.multiple + {"int64": "", "str": ", stored as text"}.get(
            kind.dtype, f", stored as raw {kind.dtype}"
        )
    elif isinstance(kind, Array):
        sides = ", ".join("n" if side is None else str(side) for side in kind.shape)
        text = (
            f"{kind.dtype}"
            + f"[{sides}]" * bool(sides)
            + f", {kind.encoding}" * (kind.encoding != "values")
        )
    return text + ", sometimes missing" * kind.optional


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

    def _parts(self) -> Iterator[Part]:
        kind = "not Examples" if self.payload == "other" else self.payload
        yield Line(f"{self.name}: {count_of(self.records, 'record')} ({kind})", "title")
        rows = [
            [n, s["records"], s["shards"], format_size(s["bytes"]), s["compression"]]
            for n, s in self.splits.items()
        ]
        yield Table(["split", "records", "shards", "size", "compression"], rows)
        roles = {key: role for role, key in self.roles.items()}
        yield shortened(
            ["field", "kind", "role"],
            [[k, v, roles.get(k, "")] for k, v in self.fields.items()],
            60,
        )
        counts = {name: split["class_counts"] for name, split in self.splits.items()}
        if any(counts.values()):
            named = [*enumerate(self.classes or []), (-1, "unlabelled")]
            rows = [
                [name, n, *(c.get(name, 0) for c in counts.values())]
                for n, name in named
                if any(name in c for c in counts.values())
            ]
            what = (
                "objects of class"
                if "box_labels" in self.roles and "label" not in self.roles
                else "class"
            )
            yield shortened([what, "label", *counts], rows, 25)
            numbers = [row[1] for row in rows if row[1] >= 0]
            if numbers:
                yield Line(
                    f"{count_of(len(numbers), 'class', 'classes')}, with labels from {min(numbers)} to {max(numbers)}."
                )
        if images := self.images:
            formats = ", ".join(f"{count:,} {name}" for name, count in images["formats"].items())
            scope = (
                ""
                if images["examined"] == self.records
                else f" (a sample of {images['examined']:,})"
            )
            yield Line(f"Images{scope}: {formats}.")
            if images["common_sizes"]:
                heights, widths = (
                    "{} to {} (median {})".format(*images[side].values())
                    for side in ("height", "width")
                )
                is_one = len(images["common_sizes"]) == 1
                yield Line(
                    f"All are {next(iter(images['common_sizes']))}."
                    if is_one
                    else f"Heights {heights}; widths {widths}."
                )
        if self.shape_candidates:
            yield Line(
                f"{self.roles['image']!r} seems to hold pixels with no stored shape. These fit, best first:"
            )
            yield Table(
                ["option", "in Python", "roughness"],
                [[c["option"], c["field"], f"{c['roughness']:.2f}"] for c in self.shape_candidates],
            )
        yield from (Line(warning, "warning") for warning in self.warnings)
        yield Line(
            "To read it in TensorFlow" + ", with the best shape" * bool(self.shape_candidates),
            "title",
        )
        yield Line(self.tensorflow_code, "code")


def shape_option(image: Image) -> str:
    extras = [
        value for value, usual in ((image.layout, "hwc"), (image.dtype, "uint8")) if value != usual
    ]
    return ",".join(map(str, [*(image.shape or ()), *extras]))


def _summarise_sizes(facts: dict[str, Any]) -> dict[str, Any]:
    sizes = facts.pop("sizes")
    for side, values in zip(("height", "width"), np.array(sizes).T, strict=False):
        facts[side] = {
            "least": int(values.min()),
            "most": int(values.max()),
            "median": int(np.median(values)),
        }
    return facts | {"common_sizes": dict(Counter(f"{h}x{w}" for h, w in sizes).most_common(10))}


def class_counts(name: str, data: Dataset, warnings: list[str]) -> dict[str, int]:
    manifest = data._description.catalog.manifest
    if not label_key(data.schema):
        return {}
    # The manifest spares a pass over the data, unless the order has to be judged.
    entry = manifest.splits.get(name) if manifest else None
    is_whole = entry and entry.class_counts and entry.records == len(data)
    if (
        manifest
        and entry
        and is_whole
        and (manifest.options.get("shuffle") or not data._shards.files[0].is_local)
    ):
        unlabelled = (
            len(data) - sum(entry.class_counts.values())
            if not getattr(data.schema[label_key(data.schema) or ""], "multiple", True)
            else 0
        )
        return entry.class_counts | ({"unlabelled": unlabelled} if unlabelled else {})
    labels = Labels.read(data)
    if labels.are_ordered:
        warnings.append(ordered_warning(name))
    if (found := len(labels.numbers)) < len(data) and not getattr(
        data.schema[label_key(data.schema) or ""], "multiple", True
    ):
        warnings.append(
            f"{len(data) - found:,} records of {name} have no readable label. `tfreel verify` finds damage."
        )
    return labels.counts(data.classes)


def inspect(data: Opened, split: str | None = None, shape: Shape = None) -> Inspection:
    """Splits, counts, fields, classes and image sizes, and code that reads the data in TensorFlow."""
    splits = open_splits(data, split, shape)
    whole = joined(splits)
    if not len(whole):
        raise DataError(f"{whole!r} holds no records.")
    schema, candidates, warnings = whole.schema, shape_candidates(whole), []
    summary, catalog = {}, whole._description.catalog
    for name, part in splits.items():
        files = part._shards.files if isinstance(data, Dataset) else catalog.splits[name]
        summary[name] = {
            "records": len(part),
            "shards": len(files),
            "bytes": sum(file.stored_size for file in files),
            "compression": "/".join(
                sorted({file.compression for file in (files if files[0].is_local else files[:1])})
            ),
            "class_counts": class_counts(name, part, warnings),
        }
    warnings += [
        f"The split {name} is described, but its shards are not here." for name in catalog.absent
    ]
    facts = picture_facts(whole, schema, _EXAMINED_IMAGES)
    examples = sampled_records(whole, 64) if schema.payload == "SequenceExample" else ()
    steps = {
        key
        for features, _ in examples
        for key, value in features.items()
        if isinstance(value, tuple)
    }
    guessed = schema.with_field(schema.roles["image"], candidates[0][0]) if candidates else schema
    return Inspection(
        catalog.name,
        len(whole),
        schema.payload,
        summary,
        {key: describe_field(kind) for key, kind in schema.items()},
        schema.roles,
        whole.classes,
        facts and _summarise_sizes(facts),
        [
            {
                **guess._asdict(),
                "option": f"--shape {shape_option(image)}",
                "field": repr(Image(image.shape, layout=image.layout, dtype=image.dtype)),
            }
            for image, guess in candidates
        ],
        tensorflow_code(next(part for part in splits.values() if len(part)), guessed, steps),
        warnings,
    )
