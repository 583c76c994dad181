"""The signs by which a file shows its format."""

import re
from collections.abc import Callable

from tfreel._errors import ImageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.cifar import CIFAR_FILE
from tfreel._sources.idx import idx_dimensions
from tfreel._sources.tree import Entry

_OTHER_COCO_TASK = re.compile(r"captions|image_info|keypoints|panoptic|stuff|^labels_")
_COCO_KEY = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_YOLO_NAMES = re.compile(r"(?m)^[ \t]*\W?names\W?\s*[:=]")
_YOLO_LINE = re.compile(r"\s*\d+(\.0+)?([ \t]+[-\d.,e]+){4,}[ \t]*($|\n)")
_IDX_NAME = re.compile("idx|ubyte|mnist", re.IGNORECASE)


def head_of(entry: Entry) -> bytes:
    try:
        return entry.head()
    except ImageError:
        return b""


def _start(entry: Entry) -> str:
    """The first lines, read loosely: enough to tell the format."""
    head = head_of(entry).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return head.decode(errors="replace").replace("\r", "\n")


def _with_suffix(files: list[Entry], *suffixes: str) -> list[Entry]:
    return [entry for entry in files if entry.suffix in suffixes]


def _cifar_files(files: list[Entry]) -> list[Entry]:
    found = [entry for entry in files if CIFAR_FILE.fullmatch(entry.name)]
    # A list may be called "train" too. A pickle starts with its protocol, or with a dict.
    found = [e for e in found if e.suffix == ".bin" or head_of(e).startswith((b"\x80", b"(", b"}"))]
    return [entry for entry in found if entry.folder == found[0].folder]


def _idx_files(files: list[Entry]) -> list[Entry]:
    named = (e for e in files if _IDX_NAME.search(e.name) and not has_image_extension(e.name))
    return [entry for entry in named if idx_dimensions(head_of(entry))]


def _is_coco(entry: Entry) -> bool:
    text = _start(entry)
    return text.lstrip().startswith("{") and bool(_COCO_KEY.search(text))


def _coco_files(files: list[Entry]) -> list[Entry]:
    found = list(filter(_is_coco, _with_suffix(files, ".json")[:64]))
    return [entry for entry in found if not _OTHER_COCO_TASK.search(entry.name)] or found


def _voc_files(files: list[Entry]) -> list[Entry]:
    return [e for e in _with_suffix(files, ".xml")[:8] if "<annotation" in _start(e).lower()]


def _yolo_configs(files: list[Entry]) -> list[Entry]:
    configs = _with_suffix(files, ".yaml", ".yml", ".data")
    return [entry for entry in configs if _YOLO_NAMES.search(_start(entry))]


# For each kind of source: those of the given files that show it.
FILES_OF: dict[str, Callable[[list[Entry]], list[Entry]]] = {
    "cifar": _cifar_files,
    "idx": _idx_files,
    "numpy": lambda files: _with_suffix(files, ".npy", ".npz"),
    "coco": _coco_files,
    "voc": _voc_files,
    "yolo": _yolo_configs,
}


def has_yolo_labels(files: list[Entry]) -> bool:
    stems = {entry.stem for entry in files if has_image_extension(entry.name)}
    texts = [entry for entry in _with_suffix(files, ".txt") if entry.stem in stems and entry.size]
    return any(_YOLO_LINE.match(_start(entry)) for entry in texts[:20])
