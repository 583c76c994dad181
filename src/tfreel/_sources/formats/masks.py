"""Photos with segmentation masks: beside them, in a parallel folder, or in Pascal VOC's folders."""

from collections import defaultdict

from tfreel._errors import UsageError
from tfreel._schema.label_maps import with_placeholders
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.mask_signs import (
    MASK_AFFIX,
    MASK_FOLDER,
    PREVIEW_FOLDER,
    are_masks,
    is_named_as_mask,
)
from tfreel._sources.files.masks import MaskFinder, adding, key_of
from tfreel._sources.files.placement import names_classes, place_folders
from tfreel._sources.files.split_lists import image_sets
from tfreel._sources.files.splits import splits_of
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.folders import add_images
from tfreel._sources.items import Item

_CLASS_FILES = ("_classes.csv", "class_names.txt", "classes.txt")
_FACE_MASKS = ("with", "without", "no")  # as in with_mask and no_mask, which are classes


def _is_aside(entry: Entry) -> bool:
    """Previews, and masks of objects beside those of classes."""
    folders = entry.folder.split("/")
    return any(PREVIEW_FOLDER.fullmatch(f) or f.startswith("SegmentationObject") for f in folders)


def _pairs(photos: list[Entry], masks: list[Entry]) -> list[tuple[Entry, Entry]]:
    by_key = {key_of(photo.stem): photo for photo in photos}
    return [(by_key[key], mask) for mask in masks if (key := key_of(mask.stem)) in by_key]


def _named_pairs(images: list[Entry]) -> list[tuple[Entry, Entry]]:
    if any(entry.folder.rpartition("/")[2].lower().startswith(_FACE_MASKS) for entry in images):
        return []
    masks = [entry for entry in images if is_named_as_mask(entry)]
    return _pairs([entry for entry in images if not is_named_as_mask(entry)], masks)


def _png_twins(images: list[Entry]) -> list[tuple[Entry, Entry]]:
    photos = {(e.folder, e.stem): e for e in images if e.suffix != ".png"}
    pngs = (entry for entry in images if entry.suffix == ".png")
    return [(photos[e.folder, e.stem], e) for e in pngs if (e.folder, e.stem) in photos]


def _unnamed_folder(images: list[Entry]) -> list[tuple[Entry, Entry]]:
    """The pairs of two folders whose files have the same names, if one of them holds masks."""
    by_folder = defaultdict(list)
    for entry in images:
        by_folder[entry.folder].append(entry)
    # A few folders, or the few beside the first. Many are classes.
    above = next(iter(by_folder), "").rpartition("/")[0]
    beside = [own for folder, own in by_folder.items() if folder.rpartition("/")[0] == above]
    groups = next((found for found in (list(by_folder.values()), beside) if len(found) <= 6), [])
    for photos in groups:
        for masks in (group for group in groups if group is not photos):
            pairs = _pairs(photos, masks)
            if len(pairs) >= 0.9 * len(masks) and are_masks(pairs, is_named=False):
                return pairs
    return []


def detect(listing: Listing) -> Claim | None:
    if listing.named or listing.options.masks:
        return None
    images = [entry for entry in listing.images if not _is_aside(entry)]
    pairs = _named_pairs(images)
    if not are_masks(pairs, is_named=True) and not are_masks(
        pairs := _png_twins(images), is_named=False
    ):
        pairs = _unnamed_folder(images)
    lists = [entry for entry in listing.files if "ImageSets" in entry.path.split("/")]
    also = [*lists, *listing.called(*_CLASS_FILES)]
    keys = {key_of(photo.stem) for photo, _ in pairs}
    labelled = sum(key_of(entry.stem) in keys for entry in images) // 2  # with further masks
    return Claim([mask for _, mask in pairs], labelled, also=also) if pairs else None


def _check_readable(listing: Listing, mask: Entry, is_found_by_name: bool) -> None:
    tree = listing.tree
    remedy = (
        f"To pack them as masks, name the folder of photos and pass --masks "
        f"{tree.shown(mask.folder)}. To pack them as photos, pass --from folders."
    )
    if not is_found_by_name:
        found = "look like masks of the images with the same names"
        raise UsageError(f"The images in {tree.shown(mask.folder)} {found}. {remedy}")


def _take_class_names(listing: Listing, source: SourceBuilder) -> None:
    for entry in listing.called(*_CLASS_FILES)[: source.class_order is None]:
        file = read_class_file(listing.tree.text(entry))
        source.class_order = with_placeholders(file.numbered) if file.numbered else file.lines
        source.note(f"The classes are those of {entry.name}.")


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, first = listing.tree, listing.require(files, "masks")[0]
    is_named = is_named_as_mask(first)
    is_twin = any(e.folder == first.folder and e.suffix != ".png" for e in listing.images)
    _check_readable(listing, first, is_named or is_twin)
    is_in_folder = any(map(MASK_FOLDER.fullmatch, first.folder.split("/")))

    def is_mask(entry: Entry) -> bool:
        if _is_aside(entry) or not tree.is_picture(entry.name):
            return False
        if is_in_folder:
            return any(map(MASK_FOLDER.fullmatch, entry.folder.split("/")))
        return bool(MASK_AFFIX.search(entry.stem)) if is_named else entry.suffix == ".png"

    base = first.folder.rpartition("/")[0]
    folders = {e.folder for e in listing.images if not (is_mask(e) or _is_aside(e))}
    splits = splits_of(folders)
    sets = image_sets(tree, base, "Segmentation", Finder(tree).candidates, splits.values())
    if names_classes({label for _, label in place_folders(folders).values()}):
        source.note("The folders are not stored as classes. For both, list image, mask and label.")
    source.note(f"The masks are those like {first.path}.")
    with adding(source, MaskFinder(source, tree, is_mask=is_mask)) as add:

        def add_listed(item: Item, image: Entry) -> None:
            if _is_aside(image):
                source.log.passed_over["previews, and masks of objects"] += 1
            elif sets and image.stem not in sets:
                source.log.passed_over["images that no ImageSets list names"] += 1
            else:
                split = sets.get(image.stem) or splits.get(image.folder) or item.split
                add(item._replace(split=split), image)

        add_images(listing, source, add_listed, is_mask, has_classes=False)
    _take_class_names(listing, source)
