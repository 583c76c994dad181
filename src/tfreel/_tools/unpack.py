"""Turns records back into image files, with a list or COCO annotations."""

import base64
import io
import json
import math
import posixpath
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import class_name
from tfreel._errors import DataError, ImageError, RecordLocation, Skip, UsageError
from tfreel._images.codec import encode
from tfreel._images.masks import to_run_lengths
from tfreel._images.probe import format_of, has_image_extension
from tfreel._packing.classes import reserves_zero
from tfreel._packing.relayout import kept_keys, point_names
from tfreel._packing.rewriter import stored_picture
from tfreel._records.example import Features
from tfreel._report import Line, Part, Report, shortened
from tfreel._schema.keypoints import POINT_COUNTS, Keypoints
from tfreel._schema.kinds import Label
from tfreel._schema.layouts import OBJECT_PREFIX
from tfreel._schema.spatial import Spatial
from tfreel._sources.formats.list import UNPACKED_LIST
from tfreel._storage import Local, Location, PathLike, locate
from tfreel._text import count_of
from tfreel._threads import ordered_map
from tfreel._tools.opening import Opened, Shape, open_splits

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)
_EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg"),
    "tiff": (".tif", ".tiff"),
    "heif": (".heic", ".heif"),
    "jpeg2000": (".jp2",),
}
_LONGEST_PART, _DEEPEST = 120, 6
_LIST_COLUMNS = ("image", "mask", "label", "filename", "split")
_ANNOTATION_COLUMNS = ("id", "image_id", "category_id", "bbox", "segmentation")
_COCO_COLUMNS = ("id", "file_name", "height", "width")


@dataclass(repr=False)
class Unpacking(Report):
    destination: str
    written: int = 0
    lists: list[str] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    pack_options: dict[str, Any] = field(default_factory=dict)  # that give the same pixels again

    def _parts(self) -> Iterator[Part]:
        yield Line(f"Unpacked {count_of(self.written, 'record')} into {self.destination}", "title")
        yield Line(f"Labels and other fields are in {', '.join(self.lists)}.")
        if self.skipped:
            yield shortened(["skipped", "reason"], self.skipped, 20)
        options = "".join(f" --{name} {value}" for name, value in self.pack_options.items())
        yield Line(f"tfreel pack {shlex.quote(self.destination)} DEST{options}", "code")


def _safe_part(part: str) -> str:
    part = _UNSAFE.sub("_", part.encode(errors="replace")[-_LONGEST_PART:].decode(errors="ignore"))
    return "_" + part if _DEVICE.match(part) else part


class _Files:
    """Gives each file a name of its own that stays inside the folder, on any system."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self._taken: dict[str, int] = {}

    def write(self, folder: str, name: str, data: bytes) -> str:
        """Returns the path within `folder`."""
        parts = [_safe_part(part) for part in re.split(r"[/\\]", name) if part.strip(". ")][
            -_DEEPEST:
        ] or ["image"]
        # Only files have an image's extension, so a file never takes a folder's name.
        parts[:-1] = [f"{part}_" if has_image_extension(part) else part for part in parts[:-1]]
        kind = format_of(data) or "png"
        stem, suffix = posixpath.splitext("/".join(parts))
        if suffix.lower() not in (fitting := _EXTENSIONS.get(kind, (f".{kind}",))):
            stem, suffix = stem + suffix, fitting[0]
        path = stem + suffix
        while (key := unicodedata.normalize("NFC", f"{folder}/{path}").casefold()) in self._taken:
            self._taken[key] += 1
            path = f"{stem}~{self._taken[key]}{suffix}"
        self._taken[key] = 1
        target = self.root / f"{folder}/{path}"
        if isinstance(target, Local):
            target.path.parent.mkdir(parents=True, exist_ok=True)
            with target.path.open("xb") as file:
                file.write(data)
        else:
            target.write(data)
        return path


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _Unpacker:
    def __init__(self, data: Dataset) -> None:
        self.data, self.schema = data, data.schema
        self.spatial = Spatial.of(self.schema, list(self.schema))
        if not self.spatial.images:
            raise UsageError(
                f"{data!r} holds no images of known shape. `tfreel cat` prints any records; "
                "--shape describes raw pixels."
            )
        self.classes = data.classes
        taken = _LIST_COLUMNS + (_COCO_COLUMNS if self.spatial.boxes else ())
        self.kept = {f"source_{k}" if k in taken else k: k for k in kept_keys(self.schema)}

    def pack_options(self) -> dict[str, Any]:
        image: Any = self.schema[self.spatial.images[0]]
        options = {
            "encode": None if image.encoding == "encoded" else "raw",
            "channels": image.channels if image.channels in (1, 4) else None,
            "depth": 16 if image.dtype == "uint16" else None,
        }
        return {name: value for name, value in options.items() if value}

    def _file(self, key: str, features: Features, place: RecordLocation) -> bytes:
        picture = stored_picture(self.schema, key, features, place)
        if not len(picture):
            raise ImageError("it has no image")
        return picture if isinstance(picture, bytes) else encode(picture, "png")

    def read(self, index: int) -> tuple[dict[str, Any], dict[str, bytes], list[Any]] | Skip:
        """The list's row, the files by column, and COCO's annotations."""
        schema, spatial = self.schema, self.spatial
        try:
            payload, place = reader_of(self.data).payload(index)
            features = schema.parse(payload, place)
            name = schema.read(schema.name_key, features, place) if schema.name_key else None
            row = {"filename": name or f"{index:06}"}
            if key := schema.roles.get("label"):
                label = _plain(schema.read(key, features, place))
                if isinstance(schema[key], Label) and label is not None:
                    named = [
                        class_name(self.classes, n) for n in np.atleast_1d(label).tolist() if n >= 0
                    ]
                    label = named if isinstance(label, list) else next(iter(named), None)
                row["label"] = label
            row |= {c: _plain(schema.read(key, features, place)) for c, key in self.kept.items()}
            columns = spatial.images if len(spatial.images) > 1 else ("image",)
            files = {
                c: self._file(key, features, place)
                for c, key in zip(columns, spatial.images, strict=True)
            }
            if spatial.masks:
                files["mask"] = encode(schema.read(spatial.masks[0], features, place), "png")
            if spatial.boxes:
                row["height"], row["width"] = schema.picture_size(features, place)
                row["id"] = (features.get("image/source_id") or [b""])[0].decode(errors="replace")
            return row, files, self._annotations(features, place) if spatial.boxes else []
        except DataError as error:
            return Skip(
                f"record {index}",
                str(error).replace("Use --encode raw", "Read it with tfreel.open"),
            )

    def _object_keys(self) -> dict[str, str]:
        """What is known of each box, by the name that COCO's annotation gives it."""
        keys = {}
        for key in self.spatial.parallel:
            name = key.removeprefix(OBJECT_PREFIX)
            if key == self.schema.roles.get("box_labels"):
                keys["category_id"] = key
            elif key in self.spatial.instances[:1]:
                keys["segmentation"] = key
            elif key == POINT_COUNTS and self.spatial.points:
                keys["num_keypoints"] = key
            elif key not in self.spatial.instances and name != "class/text":
                name = f"source_{name}" if name in _ANNOTATION_COLUMNS else name
                keys["iscrowd" if name == "is_crowd" else name] = key
        return keys

    def _annotations(self, features: Features, place: RecordLocation) -> list[dict[str, Any]]:
        boxes = self.schema.read(self.spatial.boxes or "", features, place)
        annotations = []
        for x0, y0, x1, y1 in boxes.astype(float).round(3).tolist():
            box = [x0, y0, round(x1 - x0, 3), round(y1 - y0, 3)]
            annotations.append(
                {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "category_id": 1}
            )
        for name, key in self._object_keys().items():
            values = self.schema.read(key, features, place)
            if values is not None and len(values) == len(boxes):
                if key == self.spatial.points:
                    values = values.astype(float).round(3).reshape(len(values), 3 * values.shape[1])
                plain = map(to_run_lengths, values) if name == "segmentation" else _plain(values)
                for annotation, value in zip(annotations, plain, strict=True):
                    annotation[name] = value
        return annotations


def _coco(records: list[tuple[dict[str, Any], list[Any]]], data: Dataset) -> bytes:
    classes, points = data.classes, data.schema.get("keypoints")
    ids = [row.pop("id") for row, _ in records]
    are_usable = all(text.isdecimal() and len(text) < 18 for text in ids) and len(set(ids)) == len(
        ids
    )
    images = []
    annotations: list[dict[str, Any]] = []
    for position, (row, own) in enumerate(records):
        number = int(ids[position]) if are_usable else position + 1
        images.append({"id": number, **row})
        annotations += [
            {"id": len(annotations) + i, "image_id": number, **a} for i, a in enumerate(own, 1)
        ]
    first = 0 if any(annotation["category_id"] == 0 for annotation in annotations) else 1
    categories: list[dict[str, Any]] = [
        {"id": n, "name": name} for n, name in enumerate(classes or ["", "object"]) if n >= first
    ]
    for category in categories if isinstance(points, Keypoints) else ():
        assert isinstance(points, Keypoints)
        category["keypoints"] = point_names(points)
        if points.pairs is not None:
            category["flip_order"] = points._flip_order
    return json.dumps(
        {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    ).encode()


def _write_files(
    files: _Files, split: str, name: str, contents: dict[str, bytes]
) -> dict[str, str]:
    """Each column's path, from the root."""
    paths = {}
    for column, content in contents.items():
        other = "images/" + _safe_part(re.sub(r"[/\\]", "_", column))
        folder = {"image": "images", "mask": "masks"}.get(column, other) + f"/{split}"
        paths[column] = f"{folder}/{files.write(folder, name, content)}"
    return paths


def _names_in(label: Any) -> list[str]:
    return [
        name for name in (label if isinstance(label, list) else [label]) if isinstance(name, str)
    ]


def _classes_file(data: Dataset, labels: set[str]) -> bytes:
    names = data.classes or []
    if reserves_zero(data) and names[0] not in labels:
        names = names[1:]
    return "".join(" ".join(name.splitlines()) + "\n" for name in names).encode(errors="replace")


def unpack(
    data: Opened,
    dest: PathLike,
    split: str | None = None,
    shape: Shape = None,
    *,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Unpacking:
    """Writes images, with list.jsonl or COCO JSON that `pack` reads back, into an empty folder."""
    root, splits = locate(dest), open_splits(data, split, shape)
    root.check_writable()
    if (found := root.stat()) and (not found.is_folder or root.children()):
        raise UsageError(
            f"{root} is not empty, and unpack never writes over a file. Name a new folder."
        )
    files, result, lines = _Files(root), Unpacking(str(root)), io.StringIO()
    labels: set[str] = set()
    total = sum(map(len, splits.values()))
    if not total:
        raise DataError("There are no records to unpack.")
    for name, part in splits.items():
        name = "train" if name in ("data", "all") else _safe_part(re.sub(r"[/\\]", "_", name))
        unpacker, described = _Unpacker(part), []
        result.pack_options = unpacker.pack_options()
        for record in ordered_map(unpacker.read, range(len(part)), threads):
            if isinstance(record, Skip):
                result.skipped.append(record._replace(source=f"{name} {record.source}"))
                continue
            row, contents, annotations = record
            if unpacker.spatial.boxes:
                paths = _write_files(files, name, row.pop("filename"), contents)
                first = next(iter(paths.values())).partition(f"/{name}/")[2]
                described.append(({"file_name": first, **row}, annotations))
            else:
                # A name that begins with its split would repeat the folder.
                paths = _write_files(
                    files, name, row["filename"].removeprefix(f"{name}/"), contents
                )
                lines.write(json.dumps({**paths, **row, "split": name}, ensure_ascii=False) + "\n")
                labels.update(_names_in(row.get("label")))
            result.written += 1
            if progress:
                progress(result.written + len(result.skipped), total)
        if described:
            result.lists.append(f"annotations/instances_{name}.json")
            (root / result.lists[-1]).write(_coco(described, part))
    if not result.written:
        raise DataError(f"No record could be unpacked. The first: {result.skipped[0].reason}")
    if lines.tell():
        if unpacker.classes:
            (root / "classes.txt").write(_classes_file(part, labels))
        (root / UNPACKED_LIST).write(lines.getvalue().encode(errors="backslashreplace"))
        result.lists.append(UNPACKED_LIST)
    return result
