"""Lists of images: `path label` text, CSV, TSV and JSON Lines."""

import contextlib
import posixpath
import re
from collections import defaultdict
from itertools import groupby

from tfreel._errors import DataError, Error, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.label_maps import with_placeholders
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.mask_signs import are_masks, is_named_as_mask
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.finder import Finder, image_finder, loose, stem_of, with_slashes
from tfreel._sources.files.layout import adding
from tfreel._sources.files.splits import split_of_folder, splits_of_files
from tfreel._sources.files.tree import Entry, Tree, join
from tfreel._sources.format import ANNOTATED, Claim, Listing, start_of
from tfreel._sources.tables import workbook
from tfreel._sources.tables.box_rows import box_columns
from tfreel._sources.tables.cells import text_of
from tfreel._sources.tables.roles import assign_roles
from tfreel._sources.tables.rows import read_rows
from tfreel._sources.tables.table import LABEL_COLUMNS, LABEL_MAP, Table, plain_name, read_table
from tfreel._text import count_of, is_integer, listed

UNPACKED_LIST = "list.jsonl"
_CLASS_FILES = ("classes.txt", "synsets.txt")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", *workbook.SUFFIXES)
_SUFFIXES = (*_TABLE_SUFFIXES, ".txt", ".lst", ".json")
_NOT_A_LIST = re.compile(
    r"submission|readme|licen[sc]e|classes\.txt|synsets|skipped|^~\$", re.IGNORECASE
)
_ONE_OBJECT = re.compile(r"\s*\{(?![^\n]*\}\s*\n\s*\{)")
_MOST_LISTS = 16  # more are one file an image, such as captions
_DEEPEST = 2


def _finder(listing: Listing, folder: str, source: SourceBuilder) -> Finder:
    """A list in a folder without images, such as `annotations`, names those of the whole source."""
    has_images = any(f"{entry.folder}/".startswith(f"{folder}/") for entry in listing.images)
    return image_finder(listing.tree, folder if has_images else "", source)


def _pairs_masks(table: Table, finder: Finder) -> bool:
    cells = (text_of(table.first_values[column]) for column in sorted(table.image_columns))
    files = [file for cell in cells if has_image_extension(cell) and (file := finder.exact(cell))]
    return len(set(files)) == len(files) == 2 and are_masks(
        [(files[0], files[1])], is_named=is_named_as_mask(files[1])
    )


def _tables(listing: Listing, entry: Entry, finder: Finder) -> dict[str, Table]:
    """A text file holds one, and a workbook one for each sheet."""
    data, name = listing.tree.read(entry), listing.tree.shown(entry.path)
    if entry.suffix in workbook.SUFFIXES:
        return workbook.read_workbook(data, name, listing.options, finder)
    return {"": read_table(data, name, listing.options.encoding, finder)}


def _annotates(table: Table, finder: Finder, source: SourceBuilder) -> bool:
    """Whether it plainly says more of the images than where they are."""
    try:
        if box_columns(table, source):
            return True
        roles = assign_roles(table, finder, source.options)
    except Error:
        return False
    is_named = roles.label is not None and (
        not table.header or plain_name(roles.names[roles.label]) in LABEL_COLUMNS
    )
    return bool(is_named or roles.files[1:] or roles.flags or roles.points or roles.objects)


def _names_every_image(listing: Listing, tables: list[Table]) -> bool:
    cells = [text_of(row[c]) for t in tables for _, row in t.full_rows() for c in t.image_columns]
    stems = {loose(stem_of(posixpath.basename(with_slashes(cell)))) for cell in cells}
    is_named = all(loose(image.stem) in stems for image in listing.images)
    return is_named and len(cells) >= len(listing.images)


def _weight(listing: Listing, entry: Entry, finder: Finder, annotating: list[Table]) -> int | None:
    """None unless it is a list of images that exist, and 0 if it says nothing more of them."""
    is_large = entry.suffix == ".json" and entry.size > 1 << 16
    if is_large and _ONE_OBJECT.match(start := start_of(entry)) and not LABEL_MAP.match(start):
        return None
    weight = 2 * ANNOTATED if listing.options.names_columns else 1
    weight = max(weight, ANNOTATED * (entry.stem == "metadata"))
    try:
        table, *others = _tables(listing, entry, finder).values()
        names = [text_of(table.first_values[column]) for column in table.image_columns]
    except Error as error:
        # Reading it in earnest will say what is wrong.
        return weight if entry.suffix in _TABLE_SUFFIXES or "--encoding" in str(error) else None
    # The numbers in a file of classes match numbered images by chance.
    is_list = any(map(has_image_extension, names)) if "class" in entry.name else names
    if not is_list:
        return None
    annotating += [table, *others] * _annotates(table, finder, SourceBuilder(listing.options))
    return max(weight * (table.width > 1), ANNOTATED * _pairs_masks(table, finder))


def detect(listing: Listing) -> Claim | None:
    """The lists nearest the top that name images which exist.

    They win over class folders only if they annotate every image, or were asked for.
    """
    if listing.named:
        return Claim(listing.named, 1, weight=1)
    if unpacked := listing.tree.get(UNPACKED_LIST):
        return Claim([unpacked], listing.image_count, 2 * ANNOTATED, also=listing.files)
    sidecars = set(listing.beside_images(".txt", ".json"))
    files = [e for e in listing.with_suffix(*_SUFFIXES) if not _NOT_A_LIST.search(e.name)]
    files = [e for e in files if e.path.count("/") <= _DEEPEST and e not in sidecars]
    scratch = SourceBuilder(listing.options)
    for _, level in groupby(files, key=lambda entry: entry.path.count("/")):
        if len(entries := list(level)) > _MOST_LISTS:
            break
        finders = {f: _finder(listing, f, scratch) for f in {entry.folder for entry in entries}}
        annotating: list[Table] = []
        weights = {e: _weight(listing, e, finders[e.folder], annotating) for e in entries}
        if found := {entry: weight for entry, weight in weights.items() if weight is not None}:
            weight, also = max(found.values()), listing.called(*_CLASS_FILES)
            splits = list(splits_of_files([entry.path for entry in found]).values())
            is_one = len(found) == 1 or len(set(splits) - {None}) == len(splits)
            with contextlib.suppress(DataError):
                if annotating and is_one and _names_every_image(listing, annotating):
                    weight = max(weight, ANNOTATED)
            return Claim(list(found), listing.image_count if weight else 1, weight or 1, also)
    return None


def take_class_file(tree: Tree, folder: str, source: SourceBuilder) -> None:
    if source.export or (source.class_order and source.options.index):
        return None
    paths = (join(place, name) for place in dict.fromkeys([folder, ""]) for name in _CLASS_FILES)
    for entry in filter(None, map(tree.get, paths)):
        file, labels = read_class_file(tree.text(entry)), source.class_names
        numbers = {int(n) for n in labels} - {-1} if all(map(is_integer, labels)) else None
        if labels <= set(file.lines):
            source.class_order = file.lines
        elif file.numbered and numbers is not None and numbers <= file.numbered.keys():
            source.class_order = with_placeholders(file.numbered)
            source.first_class = min(file.numbered)
        elif file.numbered and labels <= set(file.numbered.values()):
            source.class_order = [name for _, name in sorted(file.numbered.items())]
        elif numbers is not None and numbers <= set(range(len(file.lines))) and not file.counts_up:
            source.class_order = file.lines
        else:
            source.note(f"{entry.name} was not used, because it lacks some of the labels.")
            continue
        return source.note(f"The classes are those of {entry.name}.")
    return None


def _splits(listing: Listing, lists: list[Entry]) -> list[str | None]:
    splits = list(splits_of_files([entry.path for entry in lists]).values())
    if len(lists) > 1 and (None in splits or len(set(splits)) < len(splits)):
        paths = listed([entry.path for entry in lists])
        raise UsageError(
            f"{listing.tree.root} holds several lists: {paths}. Name one as the source."
        )
    return splits


def _sheets(
    listing: Listing, entry: Entry, finder: Finder, source: SourceBuilder
) -> dict[str, Table]:
    """By their splits, if there are several."""
    tables = _tables(listing, entry, finder)
    if len(tables) == 1:
        source.decide(sheet=next(iter(tables)))
        return {"": next(iter(tables.values()))}
    by_split = {split_of_folder(title.strip()) or "": table for title, table in tables.items()}
    if "" in by_split or len(by_split) < len(tables):
        readings = {f"To take {title!r}": {"sheet": title} for title in tables}
        raise source.options.two_readings(f"Several sheets of {entry.name} name images.", readings)
    return by_split


def _name_numbers_by_folders(source: SourceBuilder) -> None:
    """Where each number is that of one folder, as in `cat/1.jpg 0`, the folders are the classes."""
    folders = defaultdict(set)
    for item in map(source.item, range(len(source))):
        folders[item.label].add(posixpath.basename(posixpath.dirname(item.name)))
    names = {label: min(own) for label, own in folders.items() if label and len(own) == 1}
    is_plain = all(str(label).isdecimal() and len(str(label)) < 6 for label in source.class_names)
    if is_plain and len(set(names.values()) - {""}) == len(source.class_names) > 1:
        source.class_order = with_placeholders({int(str(n)): name for n, name in names.items()})


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, lists = listing.tree, listing.require(files, "list")
    finders = {f: _finder(listing, f, source) for f in dict.fromkeys(e.folder for e in lists)}
    used: set[str] = set()
    has_files = bool(source.options.masks or source.options.files)
    with adding(source, finders[lists[0].folder].tree) as add:
        for entry, split in zip(lists, _splits(listing, lists), strict=True):
            finder = finders[entry.folder]
            for title, table in _sheets(listing, entry, finder, source).items():
                source.decide(encoding=None if table.encoding == "utf-8" else table.encoding)
                own, near = title or (None if listing.named else split), title or split or ""
                used |= read_rows(table, finder, source, own, near, add if has_files else None)
    if source.label_kind == "class" and None in (summary := source.summary).strata:
        unlabelled = summary.stratum_codes.count(summary.strata[None])
        source.note(f"{count_of(unlabelled, 'row')} without a label got the label -1.")
    if not listing.named:
        everything = finders.get("") or image_finder(tree, "", source)
        unlisted = {entry.path for entry in everything.images} - used
        source.log.passed_over["images that no list names"] += len(unlisted)
    take_class_file(tree, lists[0].folder, source)
    is_unnamed = source.is_numbered and not (source.class_order or source.options.has_class_names)
    if is_unnamed and source.label_kind == "class" and not listing.named:
        _name_numbers_by_folders(source)
