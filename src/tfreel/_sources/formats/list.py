"""Lists of images: `path label` text, CSV, TSV and JSON Lines."""

import re
from itertools import groupby

from tfreel._errors import Error, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.label_maps import with_placeholders
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.finder import Finder, image_finder
from tfreel._sources.files.mask_signs import are_masks, is_named_as_mask
from tfreel._sources.files.splits import splits_of_files
from tfreel._sources.files.tree import Entry, Tree, join
from tfreel._sources.format import ANNOTATED, Claim, Listing, start_of
from tfreel._sources.tables.cells import text_of
from tfreel._sources.tables.rows import read_rows
from tfreel._sources.tables.table import Table, read_table
from tfreel._text import count_of, is_integer, listed

UNPACKED_LIST = "list.jsonl"
_CLASS_FILES = ("classes.txt", "synsets.txt")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
_SUFFIXES = (*_TABLE_SUFFIXES, ".txt", ".lst", ".json")
_NOT_A_LIST = re.compile(
    r"submission|readme|licen[sc]e|classes\.txt|synsets|skipped", re.IGNORECASE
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


def _weight(listing: Listing, entry: Entry, finder: Finder) -> int | None:
    """None unless it is a list of images that exist, and 0 if it says nothing more of them.

    Class folders win over a list beside them, unless something speaks for the list.
    """
    tree = listing.tree
    if entry.suffix == ".json" and _ONE_OBJECT.match(start_of(entry)) and entry.size > 1 << 16:
        return None
    weight = 2 * ANNOTATED if listing.options.names_columns else 1
    weight = max(weight, ANNOTATED * (entry.stem == "metadata"))
    try:
        table = read_table(tree.read(entry), entry.path, listing.options.encoding, finder)
        names = [text_of(table.first_values[column]) for column in table.image_columns]
    except Error as error:
        # Reading it in earnest will say what is wrong.
        return weight if entry.suffix in _TABLE_SUFFIXES or "--encoding" in str(error) else None
    # The numbers in a file of classes match numbered images by chance.
    is_list = any(map(has_image_extension, names)) if "class" in entry.name else names
    if not is_list:
        return None
    return max(weight * (table.width > 1), ANNOTATED * _pairs_masks(table, finder))


def detect(listing: Listing) -> Claim | None:
    """The lists nearest the top that name images which exist."""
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
        weights = {entry: _weight(listing, entry, finders[entry.folder]) for entry in entries}
        if found := {entry: weight for entry, weight in weights.items() if weight is not None}:
            weight, also = max(found.values()), listing.called(*_CLASS_FILES)
            return Claim(list(found), listing.image_count if weight else 1, weight or 1, also)
    return None


def take_class_file(tree: Tree, folder: str, source: SourceBuilder) -> None:
    if source.export:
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


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, lists = listing.tree, listing.require(files, "list")
    finders = {f: _finder(listing, f, source) for f in dict.fromkeys(e.folder for e in lists)}
    used: set[str] = set()
    for entry, split in zip(lists, _splits(listing, lists), strict=True):
        finder, name = finders[entry.folder], tree.shown(entry.path)
        table = read_table(tree.read(entry), name, source.options.encoding, finder)
        used |= read_rows(table, finder, source, None if listing.named else split, split or "")
    if source.label_kind == "class" and None in (summary := source.summary).strata:
        unlabelled = summary.stratum_codes.count(summary.strata[None])
        source.note(f"{count_of(unlabelled, 'row')} without a label got the label -1.")
    if not listing.named:
        everything = finders.get("") or image_finder(tree, "", source)
        unlisted = {entry.path for entry in everything.images} - used
        source.log.passed_over["images that no list names"] += len(unlisted)
    take_class_file(tree, lists[0].folder, source)
