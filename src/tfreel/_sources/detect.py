"""Tells what kind of source something is, and reads it."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfreel._dataset import catalog
from tfreel._dataset.dataset import Dataset
from tfreel._dataset.manifest import MANIFEST, PLAN, PRIVATE_FOLDER
from tfreel._errors import Error, ImageError, UsageError
from tfreel._images.probe import format_of, has_image_extension
from tfreel._records.sniff import HEAD_SIZE, starts_with_record
from tfreel._sources.arrays import ArraySource
from tfreel._sources.cifar import CIFAR_FILE, read_cifar
from tfreel._sources.coco import read_coco
from tfreel._sources.dicts import read_dicts
from tfreel._sources.folders import names_hold_labels, place_folders, read_folders
from tfreel._sources.idx import idx_dimensions, read_idx
from tfreel._sources.items import Slice, Source, SourceOptions, read_ref
from tfreel._sources.lists import read_lists
from tfreel._sources.numpy_files import add_named_arrays, note_content, read_numpy
from tfreel._sources.records import RecordSource
from tfreel._sources.table import read_table
from tfreel._sources.text import readings, split_in_name
from tfreel._sources.tree import Entry, Tree, image_finder, is_archive, open_tree
from tfreel._sources.voc import read_voc
from tfreel._sources.yolo import read_yolo
from tfreel._storage import Location, Stat, locate
from tfreel._text import listed

KINDS = ("folders", "names", "list", "cifar", "idx", "numpy", "coco", "voc", "yolo", "tfrecord")
UNPACKED_LIST = "list.jsonl"
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".lst", ".json")
_NOT_A_LIST = re.compile(r"submission|readme|licen[sc]e|classes|synsets|skipped", re.IGNORECASE)
_OTHER_COCO_TASK = re.compile(r"captions|image_info|keypoints|panoptic|stuff|^labels_")
_COCO = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_YOLO_LINE = re.compile(r"\s*\d+(\s+[-\d.,e]+){4,}\s*($|\n)")


def _head(entry: Entry) -> bytes:
    try:
        if isinstance(entry.ref, Location):
            return entry.ref.read(0, min(entry.size, 1 << 16))
        ref = Slice(entry.ref, 0, 1 << 16) if isinstance(entry.ref, str) else entry.ref
        return read_ref(ref)[: 1 << 16]
    except ImageError:
        return b""


def _start(entry: Entry) -> str:
    """The first lines, read loosely: enough to tell the format."""
    head = _head(entry).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return head.decode(errors="replace").replace("\r", "\n")


def _is_yolo_config(entry: Entry) -> bool:
    return entry.suffix in (".yaml", ".yml", ".data") and bool(
        re.search(r"(?m)^\s*\W?names\W?\s*[:=]", _start(entry))
    )


def _is_coco(entry: Entry) -> bool:
    return (
        entry.suffix == ".json"
        and (text := _start(entry)).lstrip()[:1] == "{"
        and bool(_COCO.search(text))
    )


def _files_of(kind: str, files: list[Entry]) -> list[Entry]:
    if kind == "cifar":
        found = [e for e in files if CIFAR_FILE.fullmatch(e.name) and e.size > 100]
        return [entry for entry in found if entry.folder == found[0].folder]
    if kind == "idx":
        return [
            e
            for e in files
            if re.search("idx|ubyte|mnist", e.name.lower())
            and not has_image_extension(e.name)
            and idx_dimensions(_head(e))
        ]
    if kind == "numpy":
        return [entry for entry in files if entry.suffix in (".npy", ".npz")]
    if kind == "coco":
        found = [e for e in [e for e in files if e.suffix == ".json"][:64] if _is_coco(e)]
        return [entry for entry in found if not _OTHER_COCO_TASK.search(entry.name)] or found
    if kind == "voc":
        return [
            e
            for e in [e for e in files if e.suffix == ".xml"][:8]
            if "<annotation" in _start(e).lower()
        ]
    return [entry for entry in files if _is_yolo_config(entry)]


def _has_yolo_labels(files: list[Entry]) -> bool:
    stems = {entry.stem for entry in files if has_image_extension(entry.name)}
    texts = [entry for entry in files if entry.suffix == ".txt" and entry.stem in stems]
    return any(_YOLO_LINE.match(_start(entry)) for entry in texts[:20])


def _lists(tree: Tree, source: Source) -> list[Entry]:
    """The lists nearest the top that name images which exist."""
    files = [
        e for e in tree.survey if e.suffix in _LIST_SUFFIXES and not _NOT_A_LIST.search(e.name)
    ]
    depth = min((entry.path.count("/") for entry in files), default=0)
    files = [entry for entry in files if entry.path.count("/") == depth <= 1]
    finders = {entry.folder: image_finder(tree, entry.folder, source) for entry in files}

    def names_images(entry: Entry) -> bool:
        try:
            text = next(
                iter(readings(tree.read(entry), source.options.encoding, entry.path).values())
            )
            return bool(
                read_table(text.encode(), entry.path, None, finders[entry.folder]).image_columns
            )
        except Error:
            return entry.suffix in (".csv", ".tsv", ".jsonl")  # reading it will say what is wrong

    found = [entry for entry in files if names_images(entry)] if len(files) <= 16 else []
    splits = [split_in_name(entry.stem) for entry in found]
    if len(found) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise UsageError(
            f"{tree.root} holds several lists: {listed([e.path for e in found])}. Name one as the source."
        )
    return found


def _kind_of_folder(tree: Tree, source: Source) -> str:
    files, options = tree.survey, source.options
    images = [entry for entry in files if has_image_extension(entry.name)]
    if tree.get(UNPACKED_LIST):
        return "list"
    for kind in (
        ("yolo", "coco", "voc")
        if images or options.images
        else ("cifar", "idx", "numpy", "coco", "voc")
    ):
        if _files_of(kind, files):
            return kind
    if _has_yolo_labels(files):
        return "yolo"
    classes = {label for _, label in place_folders({entry.folder for entry in images}).values()}
    wants_list = options.label_column or options.image_column or options.columns
    is_labelled = len(classes - {None}) > 1 or names_hold_labels([entry.name for entry in images])
    if (wants_list or not (is_labelled or options.label_pattern)) and _lists(tree, source):
        return "list"
    if is_labelled and (unread := [e.name for e in files if e.suffix == ".csv" and not e.folder]):
        source.note(
            f"{listed(unread)} was not read. To take labels from a list, name it as the source."
        )
    return "folders"


def _kind_of_file(entry: Entry, tree: Tree) -> str:
    head = _head(entry)
    if format_of(head):
        raise UsageError(f"{tree.shown(entry.path)} is one image. Name its folder, or a list.")
    if idx_dimensions(head) and not entry.name.endswith(_LIST_SUFFIXES):
        return "idx"
    if entry.suffix in (".xls", ".xlsx", ".ods", ".parquet", ".h5", ".rar", ".7z"):
        remedy = "Unpack it" if entry.suffix in (".rar", ".7z") else "Save it as CSV"
        raise UsageError(
            f"{tree.shown(entry.path)}: tfreel does not read {entry.suffix}. {remedy} first."
        )
    kinds = ("numpy", "cifar", "coco", "voc", "yolo")
    return next(
        (kind for kind in kinds if _files_of(kind, [entry])),
        "yolo" if entry.suffix in (".yaml", ".yml") else "list",
    )


def _holds_records(location: Location, found: Stat) -> bool:
    if not found.is_folder:
        return catalog.is_shard(location, found) or starts_with_record(
            location.read(0, min(found.size, HEAD_SIZE))
        )
    signs = (MANIFEST, "dataset_info.json", f"{PRIVATE_FOLDER}/pending/{PLAN}")
    return any((location / name).exists() for name in signs)


def _read_records(given: Any, options: SourceOptions, schema: Any) -> Source:
    source = RecordSource(options)
    if isinstance(given, Dataset):
        source.add_dataset(
            given, None if given._split in ("all", catalog.UNNAMED_SPLIT) else given._split
        )
    else:
        for part in catalog.find_parts(given):
            source.add_catalog(part, schema)
    return source


def _read_tree(tree: Tree, only: Entry | None, source: Source, schema: Any) -> Source:
    options = source.options
    kind = options.kind or (_kind_of_file(only, tree) if only else _kind_of_folder(tree, source))
    if kind in ("folders", "names") and not only:
        is_bare = not options.kind and not any(has_image_extension(e.name) for e in tree.survey)
        if (
            is_bare
            and type(tree) is Tree
            and any(
                catalog.is_shard(tree.root / e.path, Stat(e.size, "")) for e in tree.survey[:50]
            )
        ):
            return _read_records(tree.root, options, schema)
        read_folders(tree, source)
        return source
    if kind == "list":
        files = (
            [only]
            if only
            else list(filter(None, [tree.get(UNPACKED_LIST)])) or _lists(tree, source)
        )
    elif only and kind == "idx":
        files = list(
            {
                e.path: e for e in [only, *_files_of(kind, [e for e in tree.children("") if e.ref])]
            }.values()
        )
    else:
        files = [only] if only else _files_of(kind, tree.survey)
    if (not files and kind not in ("voc", "yolo")) or kind in ("folders", "names"):
        raise UsageError(
            f"{tree.shown(only.path if only else '')} is no source of the kind {kind!r}."
        )
    if kind == "list":
        read_lists(tree, files, source, is_whole_folder=not only)
    elif kind == "coco":
        read_coco(tree, files, source, is_whole_folder=not only)
    elif kind == "voc":
        read_voc(tree, source, only)
    elif kind == "yolo":
        read_yolo(tree, next(iter(files), None), source)
    else:
        arrays = ArraySource(options)
        if kind == "idx":
            read_idx(tree, files, arrays, only)
        else:
            (read_cifar if kind == "cifar" else read_numpy)(tree, files, arrays)
        source.close()
        return arrays
    return source


def read_source(given: Any, options: SourceOptions, schema: Any = None) -> Source:
    """`schema` overrides fields, if the source is TFRecords."""
    is_path = isinstance(given, str | os.PathLike | Location)
    are_paths = (
        isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike)
    )
    if options.kind == "tfrecord" or are_paths or (isinstance(given, Dataset) and not given._maps):
        return _read_records(given, options, schema)
    if isinstance(given, Mapping | np.ndarray):
        named = (
            {"images": given}
            if isinstance(given, np.ndarray)
            else {k: np.asarray(v) for k, v in given.items()}
        )
        arrays = ArraySource(options)
        note_content(arrays, named)
        add_named_arrays("The source", {None: named}, arrays)
        return arrays
    source = Source(options)
    if not is_path:
        if not isinstance(given, Iterable):
            raise UsageError(
                f"A source is a path, a URL or an iterable of dicts, not {given!r:.60}."
            )
        read_dicts(given, source)
        return source
    location = locate(given)
    found = location.stat()
    if found is None or (not options.kind and _holds_records(location, found)):
        return _read_records(location, options, schema)
    is_npz = location.name.lower().endswith((".npz", ".xlsx", ".ods"))
    if found.is_folder or (not is_npz and is_archive(location.read(0, min(found.size, HEAD_SIZE)))):
        return _read_tree(open_tree(location, source), None, source, schema)
    tree = Tree(location.parent, source)
    only = tree.get(location.name) or Entry(location.name, found.size, found.version, location)
    return _read_tree(tree, only, source, schema)
