"""Label Studio's own JSON: a list of tasks, each with an image and the results of annotating it."""

import cmath
import math
import re
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from tfreel._errors import DataError
from tfreel._images.probe import has_image_extension
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.drawings import MALFORMED, Drawing, Drawn, read_drawings
from tfreel._sources.files.text import class_name, parse_json, with_plain_keys
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.shapes import TURNED, Shape, corners_of, ellipse, points_shape
from tfreel._sources.tables.box_cells import UNNAMED

Described = dict[str, Any]
_SIGN = re.compile(r'\A\s*\[[\s\S]*?("from_name"|"annotations"\s*:\s*\[\s*\][\s\S]*"data")\s*:')
_OF_SHAPES = ("textarea", "choices", "number", "rating", "taxonomy")  # which repeat their shape
_SHAPES = ("rectangle", "polygon", "ellipse", "keypoint")


def detect(listing: Listing) -> Claim | None:
    files = [e for e in listing.with_suffix(".json")[:64] if _SIGN.match(start_of(e))]
    return Claim(files, listing.image_count) if files else None


def _image_of(task: Described) -> str:
    """Returns the path in an address such as /data/local-files/?d=photos/a.jpg."""
    addresses = [urlsplit(value) for value in task["data"].values() if isinstance(value, str)]
    paths = [parse_qs(own.query).get("d", [unquote(own.path)])[0] for own in addresses]
    return next(filter(has_image_extension, paths), paths[0])


def _results(task: Described, source: SourceBuilder) -> list[Described] | None:
    done = [
        own
        for own in task.get("annotations") or task.get("completions") or ()
        if not own.get("was_cancelled")
    ]
    if len(done) > 1:
        source.note("Of a task's annotations, the ground truth or else the last is taken.")
    return (
        max(done[::-1], key=lambda own: bool(own.get("ground_truth")))["result"] if done else None
    )


def _shape(kind: str, at: Described, label: str, size: tuple[int, int]) -> Shape:
    """Coordinates are in percent. A shape turns clockwise about its x and y."""
    down, across = size[0] / 100, size[1] / 100
    if kind == "polygon":
        return Shape(label, [(x * across, y * down) for x, y in at["points"]], is_filled=True)
    origin = complex(at["x"] * across, at["y"] * down)
    if kind == "keypoint":
        return points_shape(label, [(origin.real, origin.imag)])
    if kind == "ellipse":
        outline = ellipse(0, 0, at["radiusX"] * across, at["radiusY"] * down)
    else:
        outline = corners_of([0, 0, at["width"] * across, at["height"] * down])
    turn = cmath.rect(1, math.radians(at.get("rotation") or 0))
    places = (origin + complex(x, y) * turn for x, y in outline)
    return Shape(label, [(p.real, p.imag) for p in places], is_filled=kind == "ellipse")


def _drawn(results: list[Described], has_shapes: bool, source: SourceBuilder) -> Drawn:
    shapes, tags, size = [], list[str](), None
    # A plain rectangle gets its class from a result of the same id.
    apart = {own.get("id"): own["value"]["labels"] for own in results if own["type"] == "labels"}
    for result in (own for own in results if own["type"] != "labels"):
        kind, value = result["type"].lower(), result.get("value") or {}
        if kind.removesuffix("labels") in _SHAPES:
            size = int(result["original_height"]), int(result["original_width"])
            names = value.get(kind) or apart.get(result.get("id")) or [UNNAMED]
            shapes.append(_shape(kind.removesuffix("labels"), value, class_name(names[0]), size))
            source.note(TURNED) if value.get("rotation") else None
        elif kind == "choices" and "x" not in value and "points" not in value:
            tags += map(class_name, value["choices"])
        elif kind.startswith("brush"):
            raise ValueError("a brush is not read. Export the project's masks as PNG")
        elif value.keys() & {"x", "points"} and kind not in _OF_SHAPES:
            raise ValueError(f"a shape of the type {kind!r} is not read")
        else:
            source.leave_out([result.get("from_name") or kind])
    return Drawn(shapes if has_shapes else None, size, tags)


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    def drawings_in(entry: Entry) -> list[Drawing]:
        file = listing.tree.shown(entry.path)
        content = parse_json(listing.tree.text(entry), file)
        try:
            tasks = [(_image_of(t), _results(t, source)) for t in map(with_plain_keys, content)]
            kinds = {own["type"].lower() for _, results in tasks for own in results or ()}
        except MALFORMED as error:
            problem = f"{file} is not Label Studio's JSON ({error!r})."
            raise DataError(f"{problem} Export the project again, as JSON.") from None
        has_shapes = any(kind.startswith(_SHAPES) for kind in kinds)
        done = [(name, results) for name, results in tasks if results is not None]
        source.log.passed_over["tasks that nobody has annotated"] += len(tasks) - len(done)
        return [Drawing(name, partial(_drawn, own, has_shapes, source)) for name, own in done]

    read_drawings(listing, files, source, drawings_in)
