"""Formats that tfreel knows by sight but does not read, so that it can say what they are."""

import re
from typing import NamedTuple

from tfreel._sources.files.text import NUMBER
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing, start_of

_CONVERT = "Convert it to COCO, YOLO or Pascal VOC first, as Datumaro does."
_EXPORT = "Export it as COCO or YOLO instead."
_NOT_YOLO = r"(?!\d+, ?0?\.)"  # whose rows start with a class and a fraction


class Unread(NamedTuple):
    name: str
    suffix: str
    sign: str  # a pattern for the first lines
    is_one_an_image: bool = True
    remedy: str = _CONVERT


_KNOWN = (
    Unread("KITTI", ".txt", rf"\A\s*[^\d\s][^\s.]*(?: +{NUMBER}){{14,15}}\s*$"),
    Unread("oriented boxes (DOTA)", ".txt", rf"^(?:{NUMBER} +){{8}}[^\W\d]\S*(?: +\d)?\s*$"),
    Unread("oriented boxes with text (ICDAR)", ".txt", rf"\A{_NOT_YOLO}(?:{NUMBER}, ?){{8}}\S"),
    Unread("oriented boxes (roLabelImg)", ".xml", "<robndbox>|<rotated_bndbox>"),
    Unread(
        "the XML of MIT's LabelMe",
        ".xml",
        r"\A(?![\s\S]*<bndbox>)[\s\S]*<polygon>\s*<(pt|username)>",
    ),
    Unread("SA-1B", ".json", r'\A\s*\{\s*"image"\s*:\s*\{[\s\S]*"segmentation"', False),
    Unread("VisDrone", ".txt", r"\A(?:\d+,){7}\d+,?\s*$"),
    Unread(
        "rows of a class name and a box", ".txt", rf"\A[^\d\s][^\n.]*?(?: +{NUMBER}){{4,5}}\s*$"
    ),
    Unread("MOT", ".txt", rf"\A{_NOT_YOLO}\d+(?:, ?{NUMBER}){{8,9}}\s*$", False),
    Unread("WIDER FACE", ".txt", rf"\A\S+\.jpg\s*\n\d+\s*\n({NUMBER} ){{3}}\d", False),
    Unread("CreateML", ".json", r'\A\s*\[[\s\S]*?"annotations"[\s\S]*?"coordinates"', False),
    Unread("Supervisely", ".json", r'"classTitle"\s*:', True, _EXPORT),
    Unread("BDD100K", ".json", r'"box2d"\s*:', False),
    Unread(
        "Datumaro's JSON",
        ".json",
        r'"dm_format_version"|"categories"\s*:\s*\{[\s\S]*?"items"',
        False,
        _EXPORT,
    ),
)


def find_unread(listing: Listing) -> list[tuple[Unread, Claim]]:
    starts: dict[Entry, str] = {}
    by_folder: dict[tuple[str, str], list[Entry]] = {}
    for entry in listing.with_suffix(".txt", ".xml", ".json"):
        own = by_folder.setdefault((entry.folder, entry.suffix), [])
        own.append(entry)
        if len(own) <= 8:
            starts[entry] = start_of(entry)[:8192]
    found = []
    names = {
        name for image in listing.images for name in (image.stem, image.name, f"gt_{image.stem}")
    }
    for known in _KNOWN:
        sign = re.compile(known.sign, re.MULTILINE)
        files = [
            e for e, start in starts.items() if e.suffix == known.suffix and sign.search(start)
        ]
        if known.is_one_an_image and not listing.named:
            alike = (e for key in {(f.folder, f.suffix) for f in files} for e in by_folder[key])
            files = sorted(
                entry for entry in alike if entry.stem in names and files[0].stem in names
            )
        if files:
            count = len(files) if known.is_one_an_image else listing.image_count
            found.append((known, Claim(files, min(count, listing.image_count))))
    return found
