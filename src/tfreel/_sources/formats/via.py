"""VGG Image Annotator, in version 1 or 2: a project, or its annotations exported as JSON."""

import math
import re
from collections import Counter
from functools import partial
from typing import Any

from tfreel._errors import DataError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.drawings import MALFORMED, Drawing, Drawn, read_drawings
from tfreel._sources.files.text import class_name, parse_json, with_plain_keys
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.shapes import Shape, corners_of, ellipse, line_shape, points_shape, turned
from tfreel._sources.tables.box_cells import BOX_LABELS, UNNAMED
from tfreel._text import listed

_SIGN = re.compile(r'"(shape_attributes|file_attributes|_via_settings)"\s*:', re.IGNORECASE)


def detect(listing: Listing) -> Claim | None:
    files = [e for e in listing.with_suffix(".json")[:64] if _SIGN.search(start_of(e))]
    return Claim(files, listing.image_count) if files else None


def _regions(image: dict[str, Any]) -> list[dict[str, Any]]:
    """Version 1 has them in a dict, by number."""
    regions = image.get("regions") or []
    return list(filter(None, regions.values() if isinstance(regions, dict) else regions))


def _ticked(value: Any) -> list[str]:
    """An attribute is text, one choice, or a dict of ticks."""
    names = [key for key, is_on in value.items() if is_on] if isinstance(value, dict) else [value]
    return list(filter(None, (class_name(str(name)) for name in names if name is not None)))


def _class_key(described: list[dict[str, Any]], source: SourceBuilder, file: str) -> str | None:
    """Returns the attribute that names the class."""
    keys = list(Counter(key for own in described for key in own if _ticked(own[key])))
    if stated := source.options.label_column:
        if keys and stated not in keys:
            raise UsageError(f"--label-column: {file} has the attributes {listed(keys)}.")
        named = [stated]
    else:
        named = [key for key in keys if key.lower() in (*BOX_LABELS, "type", "object")] or keys
    if len(named) > 1:
        readings = {f"If it is {key!r}": {"label_column": key} for key in named}
        raise source.options.two_readings(f"Which attribute in {file} is the class?", readings)
    source.leave_out(key for key in keys if key not in named)
    source.decide(label_column=named[0]) if named else None
    return named[0] if named else None


def _shape(region: dict[str, Any], key: str | None) -> Shape:
    said, at = region.get("region_attributes") or {}, region["shape_attributes"]
    label, kind = next(iter(_ticked(said.get(key))), "") if key else UNNAMED, at["name"].lower()
    if kind == "rect":
        x, y, width, height = (float(at[name]) for name in ("x", "y", "width", "height"))
        return Shape(label, corners_of([x, y, x + width, y + height]))
    if kind in ("polygon", "polyline"):
        points = list(
            zip(map(float, at["all_points_x"]), map(float, at["all_points_y"]), strict=True)
        )
        return (
            Shape(label, points, is_filled=True) if kind == "polygon" else line_shape(label, points)
        )
    middle = float(at["cx"]), float(at["cy"])
    if kind == "point":
        return points_shape(label, [middle])
    outline = ellipse(*middle, *(float(at["r" if kind == "circle" else r]) for r in ("rx", "ry")))
    return Shape(label, turned(outline, math.degrees(at.get("theta") or 0)), is_filled=True)


def _drawn(image: dict[str, Any], key: str | None, has_regions: bool) -> Drawn:
    if has_regions:
        return Drawn([_shape(region, key) for region in _regions(image)])
    return Drawn(None, tags=_ticked((image.get("file_attributes") or {}).get(key)))


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    def drawings_in(entry: Entry) -> list[Drawing]:
        file = listing.tree.shown(entry.path)
        content = parse_json(listing.tree.text(entry), file)
        try:
            found = content.get("_via_img_metadata", content).values()
            images = [with_plain_keys(image) for image in found]
            regions = [region for image in images for region in _regions(image)]
            of_regions = [region.get("region_attributes") or {} for region in regions]
            of_files = [image.get("file_attributes") or {} for image in images]
            key = _class_key(of_regions or of_files, source, file)
            source.leave_out(k for own in of_files for k in own if regions and _ticked(own[k]))
            return [Drawing(i["filename"], partial(_drawn, i, key, bool(regions))) for i in images]
        except UsageError:
            raise
        except MALFORMED as error:
            raise DataError(f"{file} is not VIA's JSON ({error!r}). Export it again.") from None

    read_drawings(listing, files, source, drawings_in)
