"""Tells what kind of source something is, and reads it."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfreel._dataset import catalog
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.manifest import MANIFEST, PLAN, PRIVATE_FOLDER
from tfreel._errors import Error, UsageError
from tfreel._images.probe import format_of, has_image_extension
from tfreel._records.sniff import HEAD_SIZE, starts_with_record
from tfreel._sources.archives import Archive, is_archive, open_tree
from tfreel._sources.arrays import ArraySource
from tfreel._sources.cifar import read_cifar
from tfreel._sources.coco import read_coco
from tfreel._sources.dicts import read_dicts
from tfreel._sources.finder import Finder, image_finder
from tfreel._sources.folders import names_hold_labels, place_folders, read_folders
from tfreel._sources.idx import idx_dimensions, read_idx
from tfreel._sources.items import Source, SourceOptions
from tfreel._sources.lists import read_lists
from tfreel._sources.numpy_files import read_arrays_in_memory, read_numpy
from tfreel._sources.records import RecordSource
from tfreel._sources.signs import FILES_OF, has_yolo_labels, head_of
from tfreel._sources.table import read_table
from tfreel._sources.text import split_in_name
from tfreel._sources.tree import Entry, Tree
from tfreel._sources.voc import read_voc
from tfreel._sources.yolo import read_yolo
from tfreel._storage import Location, Stat, locate
from tfreel._text import listed

KINDS = ("folders", "names", "list", "cifar", "idx", "numpy", "coco", "voc", "yolo", "tfrecord")
UNPACKED_LIST = "list.jsonl"
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
_LIST_SUFFIXES = (*_TABLE_SUFFIXES, ".txt", ".lst", ".json")
_NOT_A_LIST = re.compile(r"submission|readme|licen[sc]e|classes|synsets|skipped", re.IGNORECASE)
_KIND_BY_SUFFIX = {".yaml": "yolo", ".yml": "yolo", ".xml": "voc"}
_REMEDY_BY_SUFFIX = {
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "Save it as CSV"),
    **dict.fromkeys((".parquet", ".h5", ".hdf5", ".mat"), "Save it as .npz or as a list"),
    **dict.fromkeys((".rar", ".7z"), "Unpack it"),
}
_ZIPS_THAT_ARE_FILES = (".npz", ".xlsx", ".ods")
_MOST_LISTS = 16  # more are one file an image, such as captions
_MOST_PREVIEWS = 8  # pictures that may lie beside array files


def _names_images(tree: Tree, entry: Entry, finder: Finder, source: Source) -> bool:
    try:
        table = read_table(tree.read(entry), entry.path, source.options.encoding, finder)
    except Error as error:
        # Reading it in earnest will say what is wrong.
        return entry.suffix in _TABLE_SUFFIXES or "--encoding" in str(error)
    return bool(table.image_columns)


def _lists(tree: Tree, source: Source) -> list[Entry]:
    """The lists nearest the top that name images which exist."""
    if unpacked := tree.get(UNPACKED_LIST):
        return [unpacked]
    files = [
        e for e in tree.survey if e.suffix in _LIST_SUFFIXES and not _NOT_A_LIST.search(e.name)
    ]
    depth = min((entry.path.count("/") for entry in files), default=0)
    files = [entry for entry in files if entry.path.count("/") == depth]
    if depth > 1 or len(files) > _MOST_LISTS:
        return []
    finders = {f: image_finder(tree, f, source) for f in {entry.folder for entry in files}}
    found = [e for e in files if _names_images(tree, e, finders[e.folder], source)]
    splits = [split_in_name(entry.stem) for entry in found]
    if len(found) > 1 and (None in splits or len(set(splits)) < len(splits)):
        paths = listed([entry.path for entry in found])
        raise UsageError(f"{tree.root} holds several lists: {paths}. Name one as the source.")
    return found


def _shows_labels(images: list[Entry]) -> bool:
    classes = {label for _, label in place_folders({entry.folder for entry in images}).values()}
    return len(classes - {None}) > 1 or names_hold_labels([entry.name for entry in images])


def _holds_shards(tree: Tree) -> bool:
    return not isinstance(tree, Archive) and any(
        catalog.is_shard(tree.root / entry.path, Stat(entry.size, "")) for entry in tree.survey[:50]
    )


def _kind_of_folder(tree: Tree, source: Source) -> str:
    files, options = tree.survey, source.options
    images = [entry for entry in files if has_image_extension(entry.name)]
    if tree.get(UNPACKED_LIST):
        return "list"
    kinds = ["yolo", "coco", "voc"]
    if len(images) <= _MOST_PREVIEWS and not options.images:
        kinds += ["cifar", "idx"] if images else ["cifar", "idx", "numpy"]
    if kind := next((kind for kind in kinds if FILES_OF[kind](files)), None):
        return kind
    if has_yolo_labels(files):
        return "yolo"
    wants_list = options.label_column or options.image_column or options.columns
    is_labelled = _shows_labels(images)
    if (wants_list or not (is_labelled or options.label_pattern)) and _lists(tree, source):
        return "list"
    if not images and _holds_shards(tree):
        return "tfrecord"
    if unread := [e.name for e in files if e.suffix in _TABLE_SUFFIXES and not e.folder]:
        source.note(f"Not read: {listed(unread)}. For a list's labels, name it as the source.")
    return "folders"


def _kind_of_file(entry: Entry, tree: Tree) -> str:
    head, name = head_of(entry), tree.shown(entry.path)
    if format_of(head):
        raise UsageError(f"{name} is one image. Name its folder, or a list.")
    if idx_dimensions(head) and entry.suffix not in _LIST_SUFFIXES:
        return "idx"
    if remedy := _REMEDY_BY_SUFFIX.get(entry.suffix):
        raise UsageError(f"{name}: tfreel does not read {entry.suffix}. {remedy} first.")
    shown = (kind for kind, files_of in FILES_OF.items() if files_of([entry]))
    return next(shown, _KIND_BY_SUFFIX.get(entry.suffix, "list"))


def _holds_records(location: Location, found: Stat) -> bool:
    if found.is_folder:
        signs = (MANIFEST, "dataset_info.json", f"{PRIVATE_FOLDER}/pending/{PLAN}")
        return any((location / name).exists() for name in signs)
    head = location.read(0, min(found.size, HEAD_SIZE))
    return catalog.is_shard(location, found) or starts_with_record(head)


def _read_records(given: Any, options: SourceOptions, schema: Any) -> Source:
    source = RecordSource(options)
    if isinstance(given, Dataset):
        is_named = reader_of(given).split not in ("all", catalog.UNNAMED_SPLIT)
        source.add_dataset(given, reader_of(given).split if is_named else None)
    else:
        for part in catalog.find_parts(given):
            source.add_catalog(part, schema)
    return source


def _files_to_read(kind: str, tree: Tree, only: Entry | None, source: Source) -> list[Entry]:
    if only and kind == "idx":  # its labels lie beside it
        beside = [e for e in tree.children("") if e.ref is not None and e.path != only.path]
        return [only, *FILES_OF[kind](beside)]
    if only:
        return [only]
    return _lists(tree, source) if kind == "list" else FILES_OF[kind](tree.survey)


def _read_arrays(
    kind: str, tree: Tree, files: list[Entry], only: Entry | None, options: SourceOptions
) -> Source:
    arrays = ArraySource(options)
    if kind == "idx":
        read_idx(tree, files, arrays, only)
    elif kind == "cifar":
        read_cifar(tree, files, arrays)
    else:
        read_numpy(tree, files, arrays)
    return arrays


def _read_tree(tree: Tree, only: Entry | None, source: Source, schema: Any) -> Source:
    """`only` is the one file of the tree that was named as the source, if any."""
    options = source.options
    kind = options.kind or (_kind_of_file(only, tree) if only else _kind_of_folder(tree, source))
    if kind == "tfrecord":
        return _read_records(tree.root, options, schema)
    if kind in ("folders", "names"):
        if only:
            raise UsageError(f"--from {kind} needs a folder, not {tree.shown(only.path)}.")
        read_folders(tree, source)
        return source
    files = _files_to_read(kind, tree, only, source)
    if kind == "voc":
        read_voc(tree, source, only)
    elif kind == "yolo":
        read_yolo(tree, files[0] if files else None, source)
    elif not files:
        raise UsageError(f"{tree.root} holds no source of the kind {kind!r}. Name the file itself.")
    elif kind == "list":
        read_lists(tree, files, source, is_whole_folder=not only)
    elif kind == "coco":
        read_coco(tree, files, source, is_whole_folder=not only)
    else:
        arrays = _read_arrays(kind, tree, files, only, options)
        source.close()
        return arrays
    return source


def _read_path(location: Location, source: Source, schema: Any) -> Source:
    found = location.stat()
    # What is not there may be a pattern.
    if found is None or (not source.options.kind and _holds_records(location, found)):
        return _read_records(location, source.options, schema)
    if found.is_folder or (
        not location.name.lower().endswith(_ZIPS_THAT_ARE_FILES)
        and is_archive(location.read(0, min(found.size, HEAD_SIZE)))
    ):
        return _read_tree(open_tree(location, source), None, source, schema)
    tree = Tree(location.parent, source)
    only = tree.get(location.name) or Entry(location.name, found.size, found.version, location)
    return _read_tree(tree, only, source, schema)


def _note_lookalikes(source: Source) -> None:
    """A slip of the keyboard makes a class of its own."""
    by_spelling: dict[str, str] = {}
    for name in sorted(source.class_names):
        plain = " ".join(unicodedata.normalize("NFKC", name).lower().rstrip(".,;").split())
        if (other := by_spelling.setdefault(plain, name)) != name:
            source.note(f"{other!r} and {name!r} look alike, but are separate classes.")
            return


def read_source(given: Any, options: SourceOptions, schema: Any = None) -> Source:
    """`schema` overrides fields, if the source is TFRecords."""
    are_paths = (
        isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike)
    )
    if (
        options.kind == "tfrecord"
        or are_paths
        or (isinstance(given, Dataset) and not reader_of(given).maps)
    ):
        return _read_records(given, options, schema)
    if isinstance(given, Mapping | np.ndarray):
        return read_arrays_in_memory(given, options)
    source = Source(options)
    try:
        if isinstance(given, str | os.PathLike | Location):
            source = _read_path(locate(given), source, schema)
        elif isinstance(given, Iterable):
            read_dicts(given, source)
        else:
            raise UsageError(f"A source is a path, a URL or dicts, not {given!r:.60}.")
    except BaseException:
        source.close()  # an unpacked archive may be large
        raise
    _note_lookalikes(source)
    return source
